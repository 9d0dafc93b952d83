# The paper's space, and the training choices that it leaves open.
wavelet: [sym2, sym4, sym6, sym8, coif1, coif2, coif3]
wavelet_depth: [1, 2, 3]
boundary_tokens: [0, 2, 4, 6]
learning_rate: {low: 0.001, high: 0.01, log: true}
dropout_prob: {low: 0.0, high: 0.7}
