# The paper's architecture. docs/running.md explains each key.
embedding_size: 64
wavelet: sym2
wavelet_depth: 2
boundary_tokens: 2
attention_size: 16
chebyshev_order: 2
graph_layers: 2
gate_reg_weight: 1.0e-5

# The five ablations.
use_wavelet: true
use_graph: true
use_gate: true
use_attention: true
use_boundary: true

learner: adamw
learning_rate: 0.005
weight_decay: 1.0e-4
train_batch_size: 1024
train_neg_sample_args: ~
loss_type: CE
dropout_prob: 0.3
user_dropout_prob: ~
weight_average: 0.99
prefixes_per_run: 16
graph_folds: 8
graph_refresh_steps: 16
softmax_precision: auto
decay_share: 0.0
embedding_decay: ~

# The extensions, which WPGRecPlus switches on.
raw_items: false
attention_query: false
recency_bias: false
band_gains: false
whole_history: false
feed_forward_ratio: 0
gated_layers: 0
mask_history: false
label_smoothing: 0.0
softmax_samples: 0
lag_neighbours: 0
candidates: 200
correction_size: 16
correction_count: 1
withheld_share: 0.5
two_hops: false
use_trends: false
use_angles: false
regression_items: 0
use_seasons: false
use_repeats: false
use_browsing: false
use_time: false
hidden_id_prob: 0.0
taste_decay: 0.93
new_taste_weight: 1.0
centre_new_items: false
