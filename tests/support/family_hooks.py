"""Every documented site of every family, by PyTorch's own hooks on the transformers model."""

import sys
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import torch
from torch import nn


def _child(module, *names):
    return next((getattr(module, name) for name in names if getattr(module, name, None)), None)


def _decoder(model):
    lists = ("layers", "h")
    return next(
        module
        for name, module in model.named_modules()
        if "vis" not in name
        and any(isinstance(module._modules.get(n), nn.ModuleList) for n in lists)
    )


def _applied(function, x, columns=slice(None)):
    """`function` is from and to [tokens, width], and there is one row."""
    flat = x.reshape(-1, x.shape[-1]).clone()
    flat[:, columns] = function(flat[:, columns].float()).to(x.dtype)
    return flat.view(x.shape)


def _after(module, function, columns=slice(None)):
    def hook(_module, _inputs, output):
        if isinstance(output, tuple):
            return (_applied(function, output[0], columns), *output[1:])
        return _applied(function, output, columns)

    return module.register_forward_hook(hook)


def _before(module, function):
    return module.register_forward_pre_hook(lambda _, x: (_applied(function, x[0]), *x[1:]))


def _write(module, function, multiplier):
    return _after(module, lambda x: function(x * multiplier) / multiplier)


class Norm:
    def __init__(self, module):
        kind = type(module).__name__
        self.module, self.centres = module, "LayerNorm" in kind
        self.eps = getattr(module, "eps", None) or getattr(module, "variance_epsilon", 1e-5)
        weight, bias = getattr(module, "weight", None), getattr(module, "bias", None)
        adds_one = kind.startswith(("Gemma2", "Gemma3", "Qwen3_5", "Qwen3Next"))
        self.gain = 1.0 if weight is None else weight.float() + adds_one
        self.bias = 0.0 if bias is None else bias.float()

    def normalised(self, x, scaled_as=None):
        x, like = x.float(), (x if scaled_as is None else scaled_as).float()
        if self.centres:
            x, like = x - x.mean(-1, keepdim=True), like - like.mean(-1, keepdim=True)
        return x / (like.square().mean(-1, keepdim=True) + self.eps).sqrt()

    def edited(self, function):
        def hook(_module, inputs, output):
            changed = _applied(function, self.normalised(inputs[0]))
            return (changed * self.gain + self.bias).to(output.dtype)

        return self.module.register_forward_hook(hook)


class Block:
    def __init__(self, model, layer):
        decoder = _decoder(model)
        self.config, self.blocks = decoder.config, _child(decoder, "layers", "h")
        self.block = block = self.blocks[layer]
        final = ("norm", "ln_f", "final_layer_norm", "final_layernorm", "embedding_norm")
        self.final_norm = _child(decoder, *final)
        self.attention = _child(block, "self_attn", "attn", "attention", "self_attention")
        self.mixer = self.attention or _child(block, "linear_attn", "conv")
        self.mlp = _child(block, "mlp", "feed_forward", "block_sparse_moe")
        self.output = _child(self.attention, "o_proj", "c_proj", "dense", "out_proj")
        down = ("down_proj", "c_proj", "dense_4h_to_h", "fc2", "fc_out", "w2")
        self.down = _child(self.mlp or block, *down)
        self.multiplier = getattr(self.config, "residual_multiplier", 1.0)
        self.attention_multiplier = getattr(block, "attn_out_multiplier", self.multiplier)
        self.after_mlp = _child(block, "post_feedforward_layernorm", "post_mlp_layernorm")
        self.after_attention = self.after_mlp and _child(
            block, "post_self_attn_layernorm", "post_attention_layernorm"
        )
        self.attention_writer = self.after_attention or self.mixer
        self.mlp_writer = self.after_mlp or self.mlp or self.down
        if self.config.model_type == "bloom":  # its sublayers return the stream, with their write
            self.attention_writer, self.mlp_writer = self.output, self.down
        first = ("input_layernorm", "ln_1", "operator_norm", "self_attn_layer_norm")
        second = ("pre_feedforward_layernorm", "pre_ff_layernorm", "ln_2", "ffn_norm")
        self.norms = {
            "ln1": _child(block, *first),
            "ln2": _child(block, *second, "final_layer_norm", "post_attention_layernorm"),
        }
        if not self.norms["ln1"]:  # OLMo 2 has only the norms after each sublayer
            self.norms = {"ln1": self.after_attention, "ln2": self.after_mlp}

    def edited(self, site, function):
        """A context in which the site holds `function` of what it would."""
        owner, _, name = site.rpartition(".")
        if owner in self.norms:
            norm = self.norms[owner]
            return _after(norm, function) if name == "hook_out" else Norm(norm).edited(function)
        if site in ("attn.hook_q", "attn.hook_k", "attn.hook_v"):
            return self._inputs_to_attention("qkv".index(site[-1]), function)
        return {
            "hook_resid_pre": lambda: _before(self.block, function),
            "hook_resid_mid": lambda: self._midway(function),
            "hook_resid_post": lambda: _after(self.block, function),
            "hook_attn_out": lambda: _write(
                self.attention_writer, function, self.attention_multiplier
            ),
            "hook_mlp_out": lambda: _write(self.mlp_writer, function, self.multiplier),
            "attn.hook_z": lambda: _before(self.output, function),
            "mlp.hook_in": lambda: _before(self.mlp or self.block.fc1, function),
            "mlp.hook_pre": lambda: self._before_activation(function),
            "mlp.hook_post": lambda: _before(self.down, function),
        }[site]()

    @contextmanager
    def _midway(self, function):
        others = []

        def note(x):
            others.append(x)
            return x

        def write(x):
            return function(sum(others) + x) - sum(others)

        with ExitStack() as stack:
            stack.enter_context(_before(self.block, note))
            if beside := _child(self.block, "mamba"):  # Falcon-H1 runs it beside attention
                stack.enter_context(_write(beside, note, self.block.ssm_out_multiplier))
            stack.enter_context(_write(self.attention_writer, write, self.attention_multiplier))
            yield

    def _before_activation(self, function):
        if fused := _child(self.mlp, "gate_up_proj"):
            return _after(fused, function, slice(self.config.intermediate_size))
        names = ("gate_proj", "c_fc", "dense_h_to_4h", "fc1", "fc_in", "w1")
        return _after(_child(self.mlp or self.block, *names), function)

    def _inputs_to_attention(self, which, function):
        attention, heads = self.attention, self.config.num_attention_heads
        if hasattr(attention, "kv_b_proj"):
            return self._latent(which, function)
        if own := _child(attention, "qkv"[which] + "_proj"):
            if which or not self.config.model_type.startswith(("qwen3_5", "qwen3_next")):
                return _after(own, function)
            columns = torch.arange(own.out_features).view(heads, 2, -1)[:, 0]
            return _after(own, function, columns.flatten())
        width = self.config.hidden_size
        if fused := _child(attention, "query_key_value"):
            columns = torch.arange(3 * width).view(heads, 3, -1)[:, which]
            return _after(fused, function, columns.flatten())
        if self.config.model_type == "codegen":  # four shards, each of queries, values and keys
            columns = torch.arange(3 * width).view(4, 3, -1)[:, (0, 2, 1)[which]]
            return _after(attention.qkv_proj, function, columns.flatten())
        shared = width * getattr(self.config, "num_key_value_heads", heads) // heads
        columns = torch.arange(width + 2 * shared).split([width, shared, shared])[which]
        return _after(_child(attention, "qkv_proj", "c_attn"), function, columns)

    def _latent(self, which, function):
        """No module puts these out whole, so they are edited as attention is given them."""
        home = sys.modules[type(self.attention).__module__]
        attend = home.eager_attention_forward

        def edited(module, *given, **keys):
            given = list(given)
            if module is self.attention:
                by_token = given[which].transpose(1, 2)
                changed = _applied(function, by_token.flatten(2))
                given[which] = changed.view(by_token.shape).transpose(1, 2)
            return attend(module, *given, **keys)

        return patch.object(home, "eager_attention_forward", edited)


@torch.no_grad()
def logits(model, tokens, *edits):
    """Those after the last token. Each edit is a context, such as a hook's handle."""
    with ExitStack() as stack:
        for edit in edits:
            stack.enter_context(edit)
        return model(input_ids=torch.tensor([tokens]), use_cache=False).logits[0, -1].double()


def activation(model, tokens, layer, site):
    seen = []
    logits(model, tokens, Block(model, layer).edited(site, lambda x: seen.append(x.clone()) or x))
    return seen[0]


def pattern(model, tokens, layer):
    """[heads, queries, keys]"""
    seen, attention = [], Block(model, layer).attention
    logits(model, tokens, attention.register_forward_hook(lambda _m, _i, out: seen.append(out[1])))
    return seen[0][0].float()


@torch.no_grad()
def logits_without_direct_path(model, tokens, layer, site, columns):
    """With what these heads or neurons write taken from the last stream, and every scale held."""
    block, is_heads = Block(model, layer), site == "attn.hook_z"
    projection = block.output if is_heads else block.down
    x = activation(model, tokens, layer, site).to(model.dtype)
    rest = x.clone()
    rest[:, columns] = 0
    write = (projection(x) - projection(rest)).float()
    if after := block.after_attention if is_heads else block.after_mlp:
        write = Norm(after).normalised(write, scaled_as=projection(x)) * Norm(after).gain
    write *= block.attention_multiplier if is_heads else block.multiplier
    if not is_heads:
        write *= getattr(block.mlp, "down_multiplier", 1.0)
    for later in block.blocks[layer:]:
        write *= getattr(later, "layer_scalar", 1.0)
    final = Norm(block.final_norm)

    def without(_module, inputs, output):
        normalised = final.normalised(inputs[0] - write, scaled_as=inputs[0])
        return (normalised * final.gain + final.bias).to(output.dtype)

    return logits(model, tokens, block.final_norm.register_forward_hook(without))
