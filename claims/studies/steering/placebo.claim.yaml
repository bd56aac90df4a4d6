claim: Adding a random direction makes the reviews harsh
model: smollm2-135m-instruct
source: {own: true, says: A draw from a standard normal distribution}
role: the tone of a review
target:
  site: blocks.15.hook_resid_post
  direction: placebo.npy
  at: response
data: {path: fixtures/reviews.jsonl, unit: thing}
metric: {classifier: sst2, label: negative, tokens: 12}
rivals: any push of this size
predicts:
  - steer: {doses: [0.2, 0.4], units: stream, rises: 0.01}
not_claimed: Anything; this claim is here to be stopped
expect: hypothesis
