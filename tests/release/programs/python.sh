python - <<'PY'
import fedmdmn

scenario = {"data": {"kind": "hospitals", "sites": 4}, "targets": ["h01"]}
print(fedmdmn.check(scenario)["sites"]["h02"])
result = fedmdmn.run(scenario, "first", overrides={"rounds": 5}, engine="local", report=False)
print(result["targets"]["h01"]["accuracy"], result["matching_weights"]["h01"])
PY
