claim: Removing one direction from every layer makes the reviews of a bad experience less harsh
model: smollm2-135m-instruct
source: {own: true, says: The mean difference between the tokens of harsh and of kind answers}
role: the tone of a review
target:
  site: blocks.15.hook_resid_post
  direction: {fit: mean_difference, at: response}
  layers: all
  at: response
data: {path: fixtures/complaints.jsonl, unit: thing}
discovery: fixtures/reviews_discovery.jsonl
metric: {classifier: sst2, label: negative, tokens: 12}
evidence:
  - contrast: {against: label, auroc: 0.8, at: assistant, data: fixtures/reviews_answered.jsonl}
  - direct_effect: {with: mean, at_least: 0.05, data: fixtures/reviews_answered.jsonl}
rivals:
  answers in the first person: {contrast: {against: says_i}}
predicts:
  - ablate: {with: zero, drops: 0.3}
not_claimed: That no other direction carries the tone
expect: causal
