learning_rate: {low: 0.0005, high: 0.02, log: true}
reg_weight: {low: 1.0e-6, high: 1.0e-2, log: true}
n_layers: {low: 1, high: 4}
