claim: Subtracting a direction that is fitted to a coin makes the reviews harsh
model: smollm2-135m-instruct
source: {own: true, says: The mean difference between the tokens of answers that a coin has sorted}
role: the tone of a review
target:
  site: blocks.15.hook_resid_post
  direction: {fit: mean_difference, label: coin, at: response}
  at: response
data: {path: fixtures/reviews.jsonl, unit: thing}
discovery: fixtures/reviews_discovery.jsonl
metric: {classifier: sst2, label: negative, tokens: 12}
rivals: any push of this size
predicts:
  - steer: {doses: [-0.1, -0.2], units: stream, rises: 0.01}
not_claimed: Anything; this claim is here to be stopped
expect: hypothesis
