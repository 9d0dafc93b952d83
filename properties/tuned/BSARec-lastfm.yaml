# The authors' choice for Last.fm.
alpha: 0.9
c: 3
