# For a model that has no space of its own.
learning_rate: {low: 0.0001, high: 0.01, log: true}
