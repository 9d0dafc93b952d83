# Shin et al., AAAI 2024. alpha, c and n_heads are the authors' choice for Beauty.
hidden_size: 64
inner_size: 256
n_layers: 2
n_heads: 1
alpha: 0.7
c: 5
hidden_dropout_prob: 0.5
attn_dropout_prob: 0.5
train_batch_size: 256
train_neg_sample_args: ~
loss_type: CE
