# Lists judged as a whole, on 5% of the rows drawn at random. `order: TO` takes the last 5%.
eval_args:
  split: {RS: [0.95, 0.05]}
  order: RO
  group_by: none
metrics: [Hit, NDCG, HitCount, Popularity, Diversity, Coverage, Congestion, Rating]
