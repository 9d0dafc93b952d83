k: {low: 10, high: 1000, log: true}
shrink: {low: 0.0, high: 100.0}
