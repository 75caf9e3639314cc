cat > my_encoder.py <<'EOF'
from torch import nn

def build(shape, hidden):
    return nn.Sequential(nn.Linear(shape[0], hidden), nn.GELU(), nn.Linear(hidden, 16))
EOF
cat > own.yaml <<'EOF'
data: {kind: hospitals}
targets: [h01]
model: {encoder: "my_encoder:build", arguments: {hidden: 32}}
EOF
fedmdmn run own.yaml --engine local --out runs/own --set rounds=2
