# MNIST (LeCun, Cortes, Burges), MNIST-M (Ganin, Lempitsky 2015), USPS (LeCun et al. 1990; Hull
# 1994) and optdigits (Alpaydin, Kaynak 1998). `printed` is generated, and stands in for SVHN.
# MNIST-M has no stable link: the first run says where to put it.
data:
  kind: digits
  domains: [mnist, mnist-m, usps, optdigits, printed]
targets: [mnist-m]
method: mdmn
rounds: 130
train: {weighting: equal}  # as in the MDMN paper; by rows, MNIST would drown the other sets
