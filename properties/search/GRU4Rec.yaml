learning_rate: {low: 0.0002, high: 0.01, log: true}
dropout_prob: {low: 0.0, high: 0.6}
hidden_size: [64, 128, 256]
