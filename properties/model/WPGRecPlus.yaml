# WPGRec.yaml with the extensions switched on. docs/running.md explains each key.
raw_items: true
recency_bias: true
band_gains: true
mask_history: true
softmax_samples: 2048
lag_neighbours: 512
candidates: 128
two_hops: true
use_trends: true
use_angles: true
regression_items: 2048
use_seasons: true
use_repeats: true
use_browsing: true
hidden_id_prob: 0.1
taste_decay: 0.98
new_taste_weight: 6.0
centre_new_items: true

# Neither of these two stages helped it on validation data.
use_graph: false
use_gate: false

MAX_ITEM_LIST_LENGTH: 24
learning_rate: 0.003
decay_share: 0.5
weight_decay: 0.01

# Chosen from the training data's size and density, in recbole_wpgrec/host/automatic.py.
use_time: auto
whole_history: auto
epochs: auto
eval_step: auto
train_batch_size: auto
embedding_size: auto
feed_forward_ratio: auto
gated_layers: auto
dropout_prob: auto
user_dropout_prob: auto
embedding_decay: auto
weight_average: auto
correction_size: auto
correction_count: auto
