# A coordinator's scenario. Each site reads its own file, so data.path matters only when you
# rehearse with `fedmdmn run`, on a folder of made-up files: basel.csv, bern.csv and so on.
data: {kind: table, path: rehearsal, label: outcome}
sites: [basel, bern, geneva, zurich]
targets: [zurich]
