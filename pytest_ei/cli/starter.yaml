# yaml-language-server: $$schema=$schema
claim: Some heads let the model continue a sequence that it has seen once
model: $model  # pinned in models/
source: {cite: "arXiv:2209.11895", says: They attend to what followed an earlier copy of the token}
role: continuation of a repeated sequence
# A rule finds up to `top` heads on half of the items, and they are tested on the other half.
target: {sweep: heads, attends: induction, top: $top}
# Each prompt is random tokens, and then their beginning again. Its counterfactual has no repeat.
data: $data
metric: logit_diff  # the token that came next before, against another from the sequence
evidence:  # gate 4: two kinds of observation, each with its bar
  - attends: {to: induction, at_least: 0.2}
  - contrast: {against: counterfactual, auroc: 0.7}
rivals:  # what could pass for the claim, and must lose to it
  looks at the earlier copy itself: {attends: {to: duplicate}}
predicts:  # gate 5: the effect must also stand out among other sets of heads
  - ablate: {with: mean, drops: 0.5}
# For gate 6, uncomment the next line. It repeats the prediction in other set-ups, which takes longer.
# across: {data: $other, ablation: resample, $boundary, seeds: [1, 2]}
not_claimed: That these heads are the only route, or account for in-context learning at large
# Nothing is known of this model yet, so only a refutation is red. Raise this to what a run reaches.
expect: hypothesis
