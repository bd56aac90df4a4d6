"""The independent answer for graphs: each input is summed edge by edge, in the plain model.

Every head gets a whole pass of its own, in which its layer's projections are fed by hooks.
"""

from contextlib import ExitStack

import torch
from plain_hooks import module


class EdgeByEdge:
    def __init__(self, model, tokens):
        self.model, self.tokens, config = model, torch.tensor([tokens]), model.config
        self.layers, self.heads = config.num_hidden_layers, config.num_attention_heads
        self.is_parallel = getattr(config, "use_parallel_residual", False)

    def embedding(self):
        return self.model(self.tokens, output_hidden_states=True).hidden_states[0][0]

    def run(self, carried, embedding=None):
        """`carried(edge, sender, output)` is what an edge delivers. Gives outputs and logits."""
        outputs, bias = {"input": self.embedding() if embedding is None else embedding}, 0

        def heard(receiver, senders, bias):
            return bias + sum(carried(f"{x}->{receiver}", x, outputs[x]) for x in senders)

        for layer in range(self.layers):
            earlier, earlier_bias = list(outputs), bias
            for head in range(self.heads):
                name = f"a{layer}.h{head}"
                inputs = [heard(f"{name}<{x}>", earlier, bias) for x in "qkv"]
                outputs[name] = self.head(layer, head, inputs)
            if (own := module(self.model, layer, "z").bias) is not None:
                bias = bias + own
            read = (earlier, earlier_bias) if self.is_parallel else (list(outputs), bias)
            block = module(self.model, layer, "block")
            norm = getattr(block, "ln_2", None) or block.post_attention_layernorm
            outputs[f"m{layer}"] = block.mlp(norm(heard(f"m{layer}", *read))[None])[0]
        base = self.model.base_model
        norm = next(
            getattr(base, x) for x in ("ln_f", "final_layer_norm", "norm") if hasattr(base, x)
        )
        return outputs, self.model.get_output_embeddings()(norm(heard("logits", outputs, bias)))

    def outputs(self):
        return self.run(lambda _edge, _sender, output: output)[0]

    def logits(self, edges, ablated):
        return self.run(lambda edge, sender, x: x if edge in edges else ablated[sender])[1]

    def head(self, layer, head, inputs):
        block, seen = module(self.model, layer, "block"), []
        norm = getattr(block, "ln_1", None) or block.input_layernorm
        normed, maps = [norm(x)[None] for x in inputs], dict(block.named_modules())

        def fused(shape, axis):
            def hook(projection, _inputs, _output):
                parts = (projection.forward(x).unflatten(-1, shape) for x in normed)
                chosen = [x.select(axis, number) for number, x in enumerate(parts)]
                return torch.stack(chosen, axis).flatten(2)

            return hook

        with ExitStack() as stack:
            if projection := maps.get("attn.c_attn"):
                stack.enter_context(projection.register_forward_hook(fused((3, -1), 2)))
            elif projection := maps.get("attention.query_key_value"):
                stack.enter_context(projection.register_forward_hook(fused((self.heads, 3, -1), 3)))
            else:
                for letter, x in zip("qkv", normed, strict=True):
                    projection = maps[f"self_attn.{letter}_proj"]
                    stack.enter_context(projection.register_forward_pre_hook(lambda *_, x=x: x))
            output = module(self.model, layer, "z")
            stack.enter_context(output.register_forward_pre_hook(lambda _, x: seen.append(x[0][0])))
            self.model(self.tokens)
        own = torch.arange(self.heads).repeat_interleave(seen[0].shape[-1] // self.heads) == head
        return output(seen[0] * own) - output(torch.zeros_like(seen[0]))


@torch.no_grad()
def all_edges(model):
    names = []
    EdgeByEdge(model, [0]).run(lambda edge, _sender, output: names.append(edge) or output)
    return names
