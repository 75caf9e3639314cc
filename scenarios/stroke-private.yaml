# As stroke, with differential privacy for each patient. The codebook has the trial's own codes.
# Data: International Stroke Trial; Sandercock, Niewada and Członkowska (2011),
# doi 10.7488/ds/104, ODC-By.
data:
  kind: stroke
  codebook:
    OCCODE: [good, poor]
    AGE: {min: 0, max: 110}
    RDELAY: {min: 0, max: 48}
    RSBP: {min: 50, max: 300}
    SEX: [F, M]
    RCONSC: [D, F, U]
    STYPE: [LACS, OTH, PACS, POCS, TACS]
    RSLEEP: [N, Y]
    RATRIAL: [N, Y]
    RCT: [N, Y]
    RVISINF: [N, Y]
    RHEP24: [N, Y]
    RASP3: [N, Y]
    RDEF1: [C, N, Y]
    RDEF2: [C, N, Y]
    RDEF3: [C, N, Y]
    RDEF4: [C, N, Y]
    RDEF5: [C, N, Y]
    RDEF6: [C, N, Y]
    RDEF7: [C, N, Y]
    RDEF8: [C, N, Y]
    RXASP: [N, Y]
    RXHEP: [H, L, M, N]
targets: [POLA]
privacy: {epsilon: 3}
