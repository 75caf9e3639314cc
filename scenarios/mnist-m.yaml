# Real MNIST (LeCun, Cortes, Burges) to real MNIST-M (Ganin, Lempitsky 2015), with no handwriting in
# common. MNIST-M has no stable link: the first run says where to put it.
data:
  kind: digits
  domains: [mnist, mnist-m]
  rows: 8000
targets: [mnist-m]
method: mdmn
train: {augment: false}  # as in the literature, so that any gain is adaptation's
rounds: 400
