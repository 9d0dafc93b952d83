# A sparse log needs strong dropout. Set by rule of thumb, not searched.
dropout_prob: 0.5
