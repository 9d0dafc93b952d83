prior_strength: {low: 50.0, high: 50000.0, log: true}
popularity_weight: {low: -0.6, high: 0.2}
history_decay: {low: 0.4, high: 0.95}
