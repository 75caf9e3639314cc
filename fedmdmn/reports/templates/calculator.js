const model = JSON.parse(document.getElementById("model").textContent);
const form = document.getElementById("inputs"), answer = document.getElementById("answer");
const DAY = 864e5, NUMBER = /^[+-]?(\d+[.,]?\d*|[.,]\d+)$/, THOUSANDS = /^[+-]?[1-9]\d{0,2},\d{3}$/;
const made = (tag, properties) => Object.assign(document.createElement(tag), properties);
const own = (mapping, key) => Object.hasOwn(mapping, key) ? mapping[key] : undefined;
const written = (variable, value) =>
  variable.is_date ? new Date(value * DAY).toISOString().slice(0, 10) : String(value);

function choice(first, words) {
  const select = made("select");
  select.append(new Option(first, ""), ...words.map(word => new Option(word, word)));
  return select;
}

function add(name, control, hint = "") {
  control.id = `input-${form.elements.length}`;
  control.setAttribute("aria-describedby", `${control.id}-hint`);
  form.append(made("label", {htmlFor: control.id, textContent: name}), control,
    made("small", {id: `${control.id}-hint`, textContent: hint}));
  return control;
}

const range = variable => variable.possible.map(end => written(variable, end)).join(" to ");
const controls = model.variables.map(variable => {
  const name = variable.name + (variable.unit ? ` (${variable.unit})` : "");
  const words = [...variable.categories, ...variable.levels.map(String)];
  if (words.length) return add(name, choice("not known", words));
  // A phone's keypad for decimals has no minus sign.
  const keys = variable.is_date ? {type: "date"} : variable.possible[0] < 0 ? {} : {inputMode: "decimal"};
  return add(name, made("input", keys), `From ${range(variable)}, or blank if not known`);
});
const sites = Object.keys(model.equations[0].sites);
const site = sites.length ? add("Site", choice("another site", sites)) : {};
site.value = model.default_site ?? "";

// A column's terms; null if it is not known, and undefined if it is impossible.
function terms(variable, control) {
  const text = control.value.trim();
  if (!text) return control.validity.badInput ? undefined : null;
  if (variable.categories.length) {
    return variable.categories.slice(1).map((_, number) => +(control.selectedIndex == number + 2));
  }
  if (!variable.is_date && (!NUMBER.test(text) || THOUSANDS.test(text))) return undefined;
  let x = variable.is_date ? Date.parse(text) / DAY : Number(text.replace(",", "."));
  if (!(variable.levels.length || x >= variable.possible[0] && x <= variable.possible[1])) return undefined;
  if (variable.knee) x = Math.asinh(x / variable.knee);
  if (variable.held) x = Math.min(Math.max(x, variable.held[0]), variable.held[1]);
  return [x, ...variable.knots.map(knot => Math.max(x - knot, 0) ** 3)];
}

function sum(of, values) {
  return model.variables.reduce((total, {name}, number) => {
    const part = own(of.parts, name), given = values[number];
    if (!part) return total;
    if (given) return given.reduce((all, term, i) => all + term * part.terms[i], total);
    const guess = of.gaps && own(of.gaps, name);
    return total + part.missing + (guess ? sum(guess, values) : 0);
  }, of.intercept);
}

function predicted(values) {
  const sums = model.equations.map(each => sum(each, values) + (own(each.sites, site.value) ?? 0));
  if (model.gives == "regression") return sums[0];
  if (model.gives == "survival") return Math.exp(sums[0]);
  if (!model.equations[0].baseline.length) return 1 / (1 + Math.exp(-sums[0]));
  let risk = 0, free = 1;
  model.equations[0].baseline.forEach((_, step) => {
    const [a, b = 0] = model.equations.map((each, cause) => each.baseline[step] * Math.exp(sums[cause]));
    if (a) risk += free * -Math.expm1(-a - b) * a / (a + b);
    free *= Math.exp(-a - b);
  });
  return risk;
}

function update() {
  const values = model.variables.map((variable, number) => terms(variable, controls[number]));
  controls.forEach((control, number) => control.setAttribute("aria-invalid", values[number] === undefined));
  const wrong = model.variables[values.indexOf(undefined)], unknown = values.filter(v => !v).length;
  delete answer.dataset.value;
  answer.className = `finding ${wrong ? "bad" : "good"}`;
  if (wrong) {
    answer.textContent = `${wrong.name} must be a ${wrong.is_date ? "date" : "number"} from ${range(wrong)}.`;
  } else if (unknown == values.length) {
    answer.textContent = "Enter what is known of the patient.";
  } else {
    const value = answer.dataset.value = predicted(values);
    const shown = model.gives == "risk" ? `${(100 * value).toFixed(2)}%` : `${+value.toPrecision(5)}`;
    answer.textContent = shown + (unknown ? `, with ${unknown} of ${values.length} not known` : "");
  }
}

form.addEventListener("input", update);
form.addEventListener("change", update);
form.addEventListener("submit", event => event.preventDefault());
update();
