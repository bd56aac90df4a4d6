# A sentiment classifier, which judges generated text in the steering examples.
source: distilbert/distilbert-base-uncased-finetuned-sst-2-english
revision: 714eb0fa89d2f80546fda750413ed43d93601a13
