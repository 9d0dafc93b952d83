# The evaluation protocol, the same for every model. See docs/protocol.md.
exact_protocol: true
eval_args:
  split: {LS: valid_and_test}
  order: TO
  group_by: user
  mode: full
exclude_history: true
metrics: [Hit, NDCG]
topk: [10, 20]
metric_decimal_place: ~      # unrounded
valid_metric: NDCG@10
stopping_step: 10            # validations without a gain
time_limit: ~                # seconds of training
evaluate_test: true
refit: false                 # true trains on the validation rows too, before the test
fast_training: true          # false trains a baseline exactly as RecBole does
softmax_precision: auto      # bfloat16 where the processor has it, or else float32
use_item_features: false     # true lets WPGRecPlus read NAME.item
log_tensorboard: false       # true writes events into the run's folder
seed: 42
normalize_all: false         # ratings and timestamps keep their units
