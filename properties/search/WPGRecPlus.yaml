epochs: {low: 4, high: 24, log: true}
embedding_size: [128, 192, 256]
learning_rate: {low: 0.001, high: 0.006, log: true}
embedding_decay: {low: 0.03, high: 1.0, log: true}
dropout_prob: {low: 0.0, high: 0.8}
user_dropout_prob: {low: 0.0, high: 0.7}
label_smoothing: {low: 0.0, high: 0.4}
