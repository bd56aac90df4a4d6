# By cover: the keys that each part of a claim had, with their printed defaults. Cover 0 lists only
# the parts that differ from cover 1. Lock files depend on this, so never edit it.
0:
  Claim: {claim: null, model: null, target: null, system: None, source: None, role: None,
    signature: None, governance: None, data: None, discovery: None, metric: None, evidence: (),
    rivals: (), predicts: (), across: 'Across(data=(), kept_back=(), changed_object=(),
      counterfactual=(), ablation=(), bos=(), at=(), seeds=(), basis=(), decompositions=(),
      blind=(), checkpoints=(), models=(), dictionaries=(), clusters=(), corpora=(), find=None,
      promote_to=None, controls=None)', not_claimed: (), alpha: '0.05', seed: '0', expect: '<Disposition.VALIDATED:
      ''validated''>'}
  Contrast: {data: None, at: None, node: None, at_least: None, at_most: None, cases: '''typical''',
    against: '''counterfactual''', auroc: None}
  Suite: {labels: null, model: null, data: null, dictionary: None, neurons: None, directions: None,
    site: None, columns: 'LabelColumns(index=''index'', description=''description'')',
    layer: None, outputs: 'True', meaning: None}
1:
  Ablate: {data: None, at: None, node: None, metric: None, within: None, controls: '199',
    interval: '''t''', drops: None, rises: None, with_: '''mean'''}
  Across: {data: (), kept_back: (), changed_object: (), counterfactual: (), ablation: (),
    bos: (), at: (), seeds: (), basis: (), decompositions: (), blind: (), checkpoints: (),
    models: (), dictionaries: (), clusters: (), corpora: (), find: None, promote_to: None,
    controls: None}
  Aligns: {data: None, at: None, node: None, at_least: None, at_most: None, cases: '''typical''',
    model: None, target: None}
  Associate: {name: null, target: null, correlation: '0.3', moves: '0.2'}
  Attends: {data: None, at: None, node: None, at_least: None, at_most: None, cases: '''typical''',
    to: None}
  Basis: {seed: '0', degrees: None, plane: '(0, 1)'}
  Behaviour: {matches: None, judge: None, at_least: '0.5', tokens: '16'}
  Carries: {data: None, at: None, node: None, metric: None, within: None, controls: '199',
    interval: '''t''', share: null}
  Check: {data: None, at: None, node: None}
  Circuit: {at: '''last''', circuit: null, edges: ()}
  Claim: {claim: null, model: null, target: null, system: None, source: None, role: None,
    signature: None, governance: None, data: None, discovery: None, metric: None, evidence: (),
    rivals: (), predicts: (), across: 'Across(data=(), kept_back=(), changed_object=(),
      counterfactual=(), ablation=(), bos=(), at=(), seeds=(), basis=(), decompositions=(),
      blind=(), checkpoints=(), models=(), dictionaries=(), clusters=(), corpora=(), find=None,
      promote_to=None, controls=None)', ladder: 'Ladder(untrained=0, mimic=(), student=None,
      checkpoint=(), architecture=())', not_claimed: (), alpha: '0.05', seed: '0', expect: '<Disposition.VALIDATED:
      ''validated''>'}
  Coalition: {at: '''all''', coalition: null, dictionary: null, base: None, among: None,
    method: '''kmeans''', k: None}
  Columns: {prompt: None, counterfactual: None, answer: None, foil: None, label: None}
  Complete: {data: None, at: None, node: None, metric: None, within: None, controls: '199',
    with_: '''mean''', gap: null}
  Contrast: {data: None, at: None, node: None, at_least: None, at_most: None, cases: '''typical''',
    against: '''counterfactual''', present: None, auroc: None}
  Coordinates: {at: '''last''', site: null, coordinates: null}
  Data: {path: None, rows: None, columns: 'Columns(prompt=None, counterfactual=None, answer=None,
      foil=None, label=None)', unit: None, span: None, joined: 'False'}
  Dictionary: {source: None, id: None, revision: None, release: None, train: None, site: None,
    centred: None, bos: None, explains: '0.5', allow_pickle: 'False'}
  DirectEffect: {data: None, at: None, node: None, at_least: None, at_most: None, cases: '''typical''',
    with_: '''zero''', favours: '''answer'''}
  Direction: {at: '''last''', site: null}
  Edge: {sender: null, receiver: null, inputs: '''qkv'''}
  Evidence: {data: None, at: None, node: None, at_least: None, at_most: None, cases: '''typical'''}
  EvidenceSpec: {data: None, at: None, node: None, at_least: None, at_most: None, cases: '''typical'''}
  Exclusion: {name: null, target: null, at_most: '0.2'}
  Factor: {also: (), function: None, normative_role: None, always_with: (), never_with: ()}
  Faithful: {data: None, at: None, node: None, metric: None, within: None, controls: '199',
    interval: '''t''', with_: '''mean''', keeps: null}
  Fit: {fit: null, label: '''label''', rank: None, steps: '100'}
  Groups: {data: None, at: None, node: None, metric: None, within: None, controls: '199',
    rises: null}
  Heads: {at: '''last''', heads: null}
  Kind: {}
  LabelColumns: {index: '''index''', description: '''description'''}
  Ladder: {untrained: '0', mimic: (), student: None, checkpoint: (), architecture: ()}
  Latents: {at: '''last''', dictionary: null, latents: null, span_with: ()}
  Layer: {at: '''last''', layer: null}
  Loudness: {data: None, at: None, node: None, metric: None, within: None, controls: '199',
    per: '''passage''', related: None, unrelated: None}
  MLPs: {at: '''last''', mlps: null}
  Meaning: {data: null, auroc: '0.7', matters: '0.01', judge: None, embedder: 'Model(source=''sentence-transformers/all-MiniLM-L6-v2'',
      revision=''1110a243fdf4706b3f48f1d95db1a4f5529b4d41'', dtype=''float32'', bos=True,
      tokenizer=None, allow_pickle=False, checkpoints=())'}
  Members: {data: None, at: None, node: None, metric: None, within: None, controls: '199',
    shows: null, by: null}
  Mimic: {model: null, target: None, data: None, discovery: None, within: None}
  Minimal: {data: None, at: None, node: None, metric: None, within: None, controls: '199',
    with_: '''mean''', each: null}
  Mode: {at: '''all''', mode: null, site: null, rank: '2'}
  Model: {source: null, revision: None, dtype: '''float32''', bos: 'True', tokenizer: None,
    allow_pickle: 'False', checkpoints: ()}
  Neurons: {at: '''last''', neurons: null}
  OnCircuit: {data: None, at: None, node: None, metric: None, within: None, controls: '199',
    with_: '''mean'''}
  OnGroup: {data: None, at: None, node: None, metric: None, within: None, controls: '199'}
  Patch: {data: None, at: None, node: None, metric: None, within: None, controls: '199',
    interval: '''t''', restores: None}
  Path: {data: None, at: None, node: None, metric: None, within: None, controls: '199',
    interval: '''t''', drops: None, rises: None, edge: null, with_: '''resample'''}
  Persists: {data: None, at: None, node: None, at_least: None, at_most: None, cases: '''typical''',
    rank: None, statistic: None, over_untrained: '0.05', untrained_copies: '3', size: '1.0',
    half_life: '16.0', frequency: '0.125'}
  Prediction: {data: None, at: None, node: None, metric: None, within: None, controls: '199',
    interval: '''t'''}
  PredictionSpec: {data: None, at: None, node: None, metric: None, within: None, controls: '199'}
  Probe: {data: None, at: None, node: None, at_least: None, at_most: None, cases: '''typical''',
    label: '''label''', accuracy: None, over_untrained: '0.1', untrained_copies: '3'}
  Recipe: {model: null, site: null, data: null, latents: '1024', k: '16', samples: '500000',
    seed: '0'}
  Recovery: {data: None, at: None, node: None, metric: None, within: None, controls: '199',
    interval: '''t'''}
  Rival: {name: null, says: None, measure: None, target: None, by: '0.05'}
  Rung: {model: null, target: None, data: None, discovery: None}
  Scrub: {data: None, at: None, node: None, metric: None, within: None, controls: '199',
    interval: '''t''', with_: '''mean''', classes: null, keeps: null}
  Selection: {top: '1', by: '''label'''}
  Shape: {data: None, at: None, node: None, at_least: None, at_most: None, cases: '''typical''',
    is_: null, first: '0.5'}
  Signature: {object: None, timing: None, function: None, conditions: None, normative_role: None,
    associates: None, exclusions: None, carries: (), leaves: ()}
  SignedPrediction: {data: None, at: None, node: None, metric: None, within: None, controls: '199',
    interval: '''t''', drops: None, rises: None}
  Source: {says: None, cite: None, own: 'False', label: None, taxonomy: None, signature: None}
  SourceSignature: {object: None, timing: None, function: None, conditions: None, normative_role: None,
    associates: None, exclusions: None}
  Steer: {data: None, at: None, node: None, metric: None, within: None, controls: '199',
    interval: '''t''', drops: None, rises: None, doses: '(0.5, 1.0, 2.0)', along: '''direction'''}
  Student: {layers: '2', heads: '4', steps: '300', within: None, target: None}
  Subset: {data: None, at: None, node: None, metric: None, within: None, controls: '199',
    keeps: null, at_most: null}
  Suite: {labels: null, model: null, data: null, dictionary: None, neurons: None, directions: None,
    site: None, columns: 'LabelColumns(index=''index'', description=''description'')',
    layer: None, where: (), outputs: 'True', meaning: None}
  Sweep: {at: '''last''', sweep: null, top: '1', layers: None, by: '''drop''', with_: '''mean''',
    attends: None}
  System: {prompt: None, retrieval: None, policy: None, filter: None, chat: 'False', behaviour: None,
    about: '''model'''}
  Target: {at: '''last'''}
  Taxonomy: {version: null, title: null, note: None, sources: (), groups: '{}', factors: null}
  WithoutMargin: {data: None, at: None, node: None, metric: None, within: None, controls: '199'}
  _Description: {object: None, timing: None, function: None, conditions: None, normative_role: None}
