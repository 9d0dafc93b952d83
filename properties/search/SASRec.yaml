learning_rate: {low: 0.0002, high: 0.005, log: true}
hidden_dropout_prob: {low: 0.1, high: 0.7}
attn_dropout_prob: {low: 0.1, high: 0.7}
n_heads: [1, 2, 4]
