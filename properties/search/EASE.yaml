reg_weight: {low: 1.0, high: 5000.0, log: true}
