# DomainNet (Peng et al. 2019): 345 classes in six styles of picture.
# It is never downloaded for you: the first run says which files to put where.
data:
  kind: domainnet
  domains: [clipart, infograph, painting, quickdraw, real, sketch]
targets: [clipart]
method: mdmn
