# What the WPGRec paper searches: the wavelet, the depth and τ.
wavelet: [sym2, sym4, sym6, sym8, coif1, coif2, coif3]
wavelet_depth: [1, 2, 3]
boundary_tokens: [0, 2, 4, 6]
