# Digit-Five: MNIST (LeCun, Cortes, Burges), USPS (LeCun et al. 1990; Hull 1994), SVHN (Netzer et
# al. 2011; non-commercial use), and MNIST-M and Synthetic Digits (Ganin, Lempitsky 2015).
# The last two have no stable link: the first run says where to put them.
data:
  kind: digits
  domains: [mnist, mnist-m, usps, svhn, synth]
  rows: 25000
  test_rows: 9000
targets: [mnist-m]
method: mdmn
