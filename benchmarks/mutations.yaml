# For mutations.py: by module, the test files that should notice, and each mistake as right => wrong.
methods.mdmn:
  tests: [test_mdmn.py]
  mutations:
    - self.options.rho * ramp(server.progress) => self.options.rho
    - self.options.rho * ramp( => -self.options.rho * ramp(
    - SmoothedDistances(plan, SMOOTHING) => SmoothedDistances(plan, 1 - SMOOTHING)
    - distances_from(means)) => distances_from(means).T)
    - ascend(server, self.weights(server)) => ascend(server, self.weights(server).T)
    - options.kappa, options.relative => options.kappa, False
    - self.plan.shares(), domain_loss => (~self.plan.is_target()) / 2, domain_loss
    - labelled=inbox["share"] => labelled=1.0
training.matching:
  tests: [test_matching.py, test_mdmn.py, test_absence.py]
  mutations:
    - means.diagonal()[:, None] - means.T => means.T - means.diagonal()[:, None]
    - (-kappa * distances) => (kappa * distances)
    - .fill_diagonal_(-torch.inf).softmax(dim=1) => .softmax(dim=1)
    - / (len(distances) - 1) => / len(distances)
    - 1.0, 1 / (~is_target).sum() => 1.0, 1.0
    - (beta[:, None] * weights).T => (beta[:, None] * weights)
    - beta[:, None] * weights => beta * weights
    - distances.T + (weights => distances + (weights
    - 2 * row.sign() * (start - means) => row.sign() * (start - means)
    - row.sign() * (start - means) => (start - means)
    - .fill_diagonal_(0) * chosen => .fill_diagonal_(0)
training.domain_loss:
  tests: [test_mdmn.py]
  mutations:
    - rows * rho, => rows,
    - server[MODEL], self.coefficients( => server[MODEL], -self.coefficients(
    - means, start[0], gap => means, start[-1], gap
    - functional.linear(z, weight, bias) => functional.linear(z, weight)
    - hidden.sign_().mul_( => hidden.mul_(
    - .div_(z.shape[-2]) => .div_(z.shape[-1])
    - '"gap": matching.gaps( => "gap": 2 * matching.gaps('
training.critic:
  tests: [test_mdmn.py, test_critic.py]
  mutations:
    - self.name, gradient, self.rate => self.name, -gradient, self.rate
    - float(pull.sum()) / 2 => float(pull.sum())
    - d_heads -= rows.T => d_heads += rows.T
    - float(pull) / 2 => float(pull)
    - '["row"]).abs() => ["row"]).abs() + 1'
models.critic:
  tests: [test_mdmn.py]
  mutations:
    - .div_(-len(z)) => .div_(len(z))
    - torch.outer(-row, mean => torch.outer(row, mean
    - .clamp_(min=1) => .clamp_(min=1e-9)
    - (2 * penalty / len(z)) => (penalty / len(z))
training.absence:
  tests: [test_mdmn.py, test_absence.py]
  mutations:
    - (1 - self.keep) * distances => distances
    - shares[here] / shares[here].sum().clamp(min=1e-30) => shares[here]
    - smoothed / heard => smoothed
training.local_steps:
  tests: [test_local_steps.py]
  mutations:
    - torch.maximum(shares, pull.size[here]) => (shares + pull.size[here])
    - shares / weight => shares
    - pull.rows[here] / weight[:, None] => pull.rows[here]
    - /= weight.sum() => /= 1
    - server[MODEL] += update => server[MODEL] -= update
training.trainer:
  tests: [test_local_steps.py, test_fedavg.py, test_trainer.py]
  mutations:
    - decay=False => decay=True
    - flat.parameters - start, alpha => start - flat.parameters, alpha
    - extra.add(own, alpha=share) => extra.add(own)
    - else own * share => else own
    - objective.private(z, y) if => objective.private(z.detach(), y) if
    - values - start, alpha => start - values, alpha
    - d_outputs.mul_(shares[:, None, None]) => d_outputs
    - site.state[first.key] = own => site.state[first.key] = 0 * own
    - added=y is None => added=False
    - site.pace * (steps => (steps
training.perceptron:
  tests: [test_trainer.py]
  mutations:
    - d_outputs.mT, 256 / self.keep => d_outputs.mT, 1
    - addcmul_(d_features => addcmul_(-d_features
    - .mul_(self.dropped.sign_()) => .mul_(1)
    - <= self.keep - 1 => > self.keep - 1
core.schedule:
  tests: [test_schedule.py]
  mutations:
    - LEVEL * (losses[0] - best) => LEVEL * losses[0]
    - min(done, self._pause) => done
    - self._waited + max(self._waited, => self._waited + max(0,
core.optimisers:
  tests: [test_optimisers.py]
  mutations:
    - exp(-10 * progress) => exp(-5 * progress)
    - (1 + cos(pi * progress)) / 2 => (1 - progress)
    - .clamp_(max=1) => .clamp_(min=1)
    - gradient.add_(self.values, alpha=self.decay) => gradient.sub_(self.values, alpha=self.decay)
    - second.div(1 - SECOND_BETA**steps) => second.clone()
    - ADDED_EPSILON if added else EPSILON => EPSILON
    - value=-size => value=size
methods.fedavg:
  tests: [test_fedavg.py]
  mutations:
    - self.plan.shares().double() => (~self.plan.is_target()) / len(self.plan.sources)
    - proximal=self.options.proximal => proximal=0.0
methods.baselines.aligning:
  tests: [test_dann.py, test_mdan.py]
  mutations:
    - plan.shares() - plan.target_shares() => plan.shares() - 1.0 * plan.is_target()
    - '- (target / len(plan.targets))[:, None] => + (target / len(plan.targets))[:, None]'
    - Pull(strength * rows => Pull(rows
    - Objective(inbox["share"], => Objective(1.0,
training.discriminator:
  tests: [test_dann.py]
  mutations:
    - else -cross_entropy(logits, live) => else cross_entropy(logits, -live)
    - sums["gradient"], self.rate => -sums["gradient"], self.rate
    - inbox["gap"] * reach => inbox["gap"]
    - row.sign() * (start[0] - start[-1]) => (start[0] - start[-1])
    - logits_of(self.shape, inbox[self.name], z) => logits_of(self.shape, inbox[self.name], z.detach()) + 0 * z.sum()
    - gap = (self.rows * => gap = (-self.rows *
methods.baselines.dann:
  tests: [test_dann.py]
  mutations:
    - self.options.weight * ramp(server.progress) => self.options.weight
    - self.discriminator.term(inbox) => self.discriminator.term(inbox, invert=True)
methods.baselines.mdan:
  tests: [test_mdan.py]
  mutations:
    - (gamma * risks + => (-gamma * risks +
    - self.options.weight * ramp(server.progress) => self.options.weight
    - self.discriminator.rows * shares[source] => self.discriminator.rows
    - '- strength * confusion => + strength * confusion'
    - lerp(risks, 0.1) => lerp(risks, 0.9)
methods.baselines.dan:
  tests: [test_dan.py]
  mutations:
    - (2 / widths).sqrt() => (1 / widths).sqrt()
    - self.options.weight * ramp(server.progress) => self.options.weight
    - '"variance") + between) => "variance"))'
    - 2 * row.abs() * height => row.abs() * height
    - row.sign() * (mean_embedding => (mean_embedding
    - difference @ difference / 2 => difference @ difference
methods.baselines.kd3a:
  tests: [test_kd3a.py]
  mutations:
    - top * (top > gate) => top
    - options.first_gate + site.progress * => options.first_gate + 0 *
    - '*= targets["focus"] => = targets["focus"]'
    - focus.sum(), 0.1) => focus.sum(), 0.9)
    - weight / (len(plan.sources) + weight) => weight / len(plan.sources)
    - (1 - own.sum()) * update => update
    - (counts * functional => (functional
    - weighted("update", server[SOURCE_WEIGHTS]) => weighted("update", plan.shares())
methods.baselines.itl:
  tests: [test_itl.py]
  mutations:
    - information(side) - information(classes) => information(side) + information(classes)
    - weight * information(side) => information(side)
    - dtype=torch.bool), -torch.inf) => dtype=torch.bool) & False, -torch.inf)
    - '"axes", gradient, => "axes", -gradient,'
    - .clamp(max=1) => .clamp(min=1)
methods.baselines.sa:
  tests: [test_sa.py]
  mutations:
    - ours @ (ours.T @ theirs) => ours
    - Projection(target.mean, theirs) => Projection(source.mean, theirs)
methods.baselines.projecting:
  tests: [test_sa.py]
  mutations:
    - within + (weights * apart.T) @ apart => within
    - vectors.flip(1) => vectors
    - source.centre - source.centre @ => source.centre + source.centre @
    - source.centre - target.centre @ => target.centre - target.centre @
    - site.progress = float(inbox["progress"]) => pass
    - self.supervised.round(server, self.first_rounds) => self.supervised.round(server, plan.rounds)
methods.baselines.tca:
  tests: [test_tca.py]
  mutations:
    - + gap.outer(gap) / 4 => - gap.outer(gap) / 4
    - (source.covariance + target.covariance) / 2 => source.covariance
    - mu * scatter.diagonal().mean() => mu * scatter.diagonal().sum()
    - sizes.clamp(min=ridge).sqrt() => sizes.clamp(min=ridge)
methods.baselines.adda:
  tests: [test_adda.py]
  mutations:
    - '[-self.weight => [self.weight'
    - ' * ramp(progress)] => ]'
    - source_model=state["frozen"] => source_model=state["model"]
    - invert=True => invert=False
    - sums["update"] / len(self.plan.targets) => sums["update"]
    - site.progress = float(inbox["progress"]) => pass
methods.baselines.fact:
  tests: [test_fact.py]
  mutations:
    - self.weight * disagreement => -self.weight * disagreement
    - self.weight * disagreement => disagreement
    - sizes[1] / sum(sizes) => sizes[0] / sum(sizes)
    - weights=shares / sizes[-1] => weights=shares
    - (before + r["update"])[self.where] => before[self.where]
    - model += sums["update"] => model -= sums["update"]
    - self.plan.shares() if self.options.all_sources else => self.plan.shares() if False else
methods.baselines.fada:
  tests: [test_fada.py]
  mutations:
    - self.options.weight * ramp(server.progress) => self.options.weight
    - self.discriminator.rows * shares[source] => self.discriminator.rows
    - softmax(dim=0), 0.1) => softmax(dim=0), 0.9)
    - = self.attention * (gains => = -self.attention * (gains
    - gap_statistic(before, members) - torch => gap_statistic(before, members) + torch
    - invert=True => invert=False
    - weight * self.disentangler.term => self.disentangler.term
    - features(model + update) => features(model - update)
methods.baselines.disentangler:
  tests: [test_fada.py]
  mutations:
    - 2 * x.detach() - x => x
    - specific.detach() @ identify, => specific @ identify,
    - specific @ identify.detach() => specific @ identify
    - rebuild, z.detach()) => rebuild, z)
    - identified + certainty => identified - certainty
    - lost + shared => lost - shared
training.supervised:
  tests: [test_fedavg.py, test_shot.py, test_dualadapt.py, test_sa.py, test_absence.py]
  mutations:
    - progress=done / whole => progress=done / rounds
    - (server.stage + 1) * whole // rounds => server.stage * whole // rounds + 1
    - sites=sites, weights=shares => sites=sites, weights=shares.sign() / shares.sign().sum()
    - shares = shares / shares[chosen].sum() => shares = shares
    - server[model] += sums => server[model] -= sums
methods.shot:
  tests: [test_shot.py]
  mutations:
    - value=1.0 => value=0.0
    - range(2) => range(1)
    - likeness.masked_fill(empty, -torch.inf) => likeness
    - functional.normalize(members.T @ directions, dim=1).T => (members.T @ directions).T
    - even) + self.options.pseudo_labels => even) - self.options.pseudo_labels
    - self.options.pseudo_labels * learnt => learnt
    - self.options.weight * own => own
    - network.predictor.eval() => pass
    - only=network.flat.mask("encoder") => only=None
    - steps=2 * train.local_steps => steps=train.local_steps
    - site.progress = float(inbox["progress"]) => pass
    - network.flat.load(site.state["model"]) => network.flat.load(site.state["source"])
    - server[MODEL] + reply["update"] => server[MODEL] - reply["update"]
methods.dualadapt:
  tests: [test_dualadapt.py]
  mutations:
    - server.progress < WARM_UP => False
    - .mean() - apart => .mean() + apart
    - (familiar[rows] * taught) => (taught)
    - self.options.pseudo_labels * ( => (
    - .mean() / self.sizes["outputs"] => .mean()
    - logits[rows].argmax(dim=1) => mine.argmax(dim=1)
    - shared + site.state.get("offset", torch.zeros(())) => shared
    - shared + offset / 2 => shared + offset
    - labelled + self.options.weight => labelled - self.options.weight
    - self.options.weight * torch.stack => torch.stack
    - torch.stack(apart).mean() => torch.stack(apart).sum(0).mean()
    - self.mixture.weights(mixture, mixed) => 1.0
    - network.encode((x + x.roll(1, 0)) / 2) => network.encode(x)
    - self.heads.outputs(shared, mixed) => self.heads.outputs(shared, mixed.detach())
training.heads:
  tests: [test_heads.py, test_fact.py]
  mutations:
    - .abs().sum(dim=1) => .square().sum(dim=1)
    - self.predictor.eval(), => self.predictor,
training.mixture:
  tests: [test_dualadapt.py]
  mutations:
    - z.detach() @ axes => z @ axes
    - .mul(2).sigmoid() => .mul(-2).sigmoid()
    - ' + variances.log() => '
    - shares.log().T - apart => -apart
    - + spread / 10 => + 1e-6
    - members @ x / sizes, => members @ x / len(x),
methods.fedgkt:
  tests: [test_fedgkt.py]
  mutations:
    - kl_div(ours, theirs => kl_div(theirs, ours
    - heat**2 * apart => apart
    - labelled + self.options.weight => labelled - self.options.weight
    - (logits / heat) => (logits * heat)
    - y[rows].long(), logits[rows].float() => y[rows].long(), None
    - site.labels(own), taught) => site.labels(own), None)
    - site.state.get("edge", self.first) => self.first
    - .argmin(dim=1) => .argmax(dim=1)
    - site.state["rows"].numpy() if inbox else site.draw(count) => site.draw(count)[::-1].copy()
methods.linear:
  tests: [test_linear.py]
  mutations:
    - offsets * (1 + 1 / (precisions * server[SPREAD] ** 2)) => offsets
    - '"sources.variances": 1 / precisions => "sources.variances": precisions'
    - (found.noise / found.offset_ridge) => (1 / found.offset_ridge)
    - '[:, -1] + whole(offsets.T).T => [:, -1] - whole(offsets.T).T'
    - min(found.freedom, 1e9) => 1e9
    - 4.0 if self.with_offsets else torch.inf => torch.inf
models.terms:
  tests: [test_linear.py]
  mutations:
    - -head.mean * slope => head.mean * slope
    - '{first: 1 / head.scale} => {first: 1.0}'
    - 'first: -1.0 => first: 0.0'
methods.coefficients:
  tests: [test_linear.py]
  mutations:
    - '{output: 1.0, 0: -1.0} => {output: 1.0}'
    - figures.exp() => (-figures).exp()
training.likelihood:
  tests: [test_linear.py]
  mutations:
    - '] + functional.pad(inbox => ] - functional.pad(inbox'
    - pull.sum(dim=0)[:, None] => pull.mean(dim=0)[:, None]
    - '[:, :-1].T) + coefficients[:, -1] => [:, :-1].T)'
    - return hessian[self.fixed => return 2 * hessian[self.fixed
training.newton:
  tests: [test_newton.py]
  mutations:
    - torch.tensor(terms - 1), 0) => torch.tensor(terms - 1), 1)
    - + at.ridge * penalised * at => - at.ridge * penalised * at
    - matrix - torch.einsum => matrix + 0 * torch.einsum
    - '(sums.own_gradient + at.offset_ridge * at.offsets) => sums.own_gradient'
    - + change @ scaled => - change @ scaled
    - ' + (scaled * (covariance @ scaled)).sum() => '
    - slopes - at.ridge * penalised @ covariance.diagonal() => slopes
    - covariance * at.noise => covariance
    - dim2=2) / at.noise => dim2=2)
    - rows - slopes - offsets - 1 => rows
    - (max(slopes, 0) + 1) => max(slopes, 0)
    - offset_ridge=at.noise * max => offset_ridge=max
    - 'if gain > -_TOLERANCE: => if True:'
training.quasi_newton:
  tests: [test_newton.py]
  mutations:
    - unit * level - slopes @ centre => unit * level + slopes @ centre
    - scales + at.ridge * slopes => scales
    - '(own + offset_ridge * offsets) => own'
    - penalty / 2 => penalty
    - ridge * rows.count * rows.variance => ridge * rows.count
    - misfit >= least > 0 => False
models.borrowing:
  tests: [test_linear.py]
  mutations:
    - (-d / (reach * typical)) => (-d / reach)
    - ' + variances.mean(dim=1).diag() => '
    - .sum() / 2 - offsets => .sum() / 2 + offsets
    - offsets.shape[1] * root => root
    - spread**2 * towards => towards
    - torch.stack(evidence).softmax => (0 * torch.stack(evidence)).softmax
    - mean.double() * signs => mean.double()
methods.mdmn_plus:
  tests: [test_mdmn_plus_by_hand.py]
  mutations:
    - ramp(server.progress) * steadiness => ramp(server.progress)
    - rho * ramp(server.progress) => rho
    - rho *= self_training.overlap(sources, expected) => pass
    - mean.lerp(predicted, steadiness) => predicted
    - steadiness * reach => reach
    - + server[BACKING] => - server[BACKING]
    - distances_from(means)) => -distances_from(means))
    - among(weights, server[TRUST]) => weights
    - self.plan.shares() * server[TRUST] => self.plan.shares()
    - .mean(dim=0), focus) => .mean(dim=0), 1 - focus)
    - self.steps.descend(server, shares, => self.steps.descend(server, self.plan.shares(),
    - ' or site.progress <= PAUSE => '
    - min(1.0, site.progress / PAUSE - 1) => 1.0
    - ' * float(inbox["steadiness"]) => '
    - ' * self_training.evenness(shares) => '
    - self.plan.targets.index(site.name) => 0
    - matched(z) + information => matched(z) - information
    - loss = matched(z) + => loss = 0 +
    - loss + pseudo_labels => loss - pseudo_labels
    - model), self.options.teacher) => model), 1 - self.options.teacher)
    - self_training.rebalanced(probabilities.to(shares.device), shares) => probabilities
training.anchor:
  tests: [test_mdmn_plus_by_hand.py]
  mutations:
    - '{"model": server[ANCHOR]} => {"model": server.state["model"]}'
    - 1 - sure.mean() => sure.mean()
training.harm_check:
  tests: [test_harm_check.py]
  mutations:
    - 1 / max(classes, 2) => 1 / 2
    - moved - self_training => -moved - self_training
    - float(not fault) => 1.0
training.self_training:
  tests: [test_self_training.py, test_mdmn_plus_by_hand.py]
  mutations:
    - clustering**2 / (clustering**2 + (1 - clustering) ** 2) => clustering
    - .abs().sum(dim=1) / 2 => .abs().sum(dim=1)
    - mistakes * (1 - 1 / classes) => mistakes
    - (expected / sources).amin => (expected / sources).amax
    - ' / (1 - 1 / len(shares)) => '
    - return -(p * log_p) => return (p * log_p)
    - mean = p.mean(dim=0) => mean = p.mean(dim=0).detach()
    - (mean + 1e-8) / shares => (mean + 1e-8)
    - sure > confidence => sure > 0
training.focus:
  tests: [test_focus.py]
  mutations:
    - '** 3 * usual => * usual'
    - '** 3 * usual => ** 3'
    - usual * (1 - torch.eye(len(usual))) => usual * torch.ones(len(usual), 1)
    - min(1.0, 2 * progress) => 1.0
    - (FEWEST / sources) ** 2 => FEWEST / sources
training.calibration:
  tests: [test_mdmn_plus_by_hand.py]
  mutations:
    - /= TEMPERATURES[best] => *= TEMPERATURES[best]
    - .argmin() => .argmax()
    - logits / t, => logits * t,
forecast.ranges:
  tests: [test_ranges.py]
  mutations:
    - base[-1] + means => base[-1] - means
    - _trust(known)) * drift => _trust(known)) * 0
    - (trust := _trust(known)) => (trust := 1)
    - np.diag(chance) => np.diag(1e-6 + 0 * chance)
    - covariance[-1, -1] + _BETWEEN**2 => covariance[-1, -1]
    - shared + bias**2 + => shared +
    - chance[-1] += min( => chance[-1] += 0 * min(
    - weights @ towards**2 => 0
    - evidence = prior - ( => evidence = prior - 0 * (
    - self.means + pull * (seen => self.means + (1 - pull) * (seen
    - pull * variance, => variance,
    - 1e-300) + fit) => 1e-300))
    - min(self.variance(implied), 1) / 2 => min(self.variance(implied), 1)
forecast.implied:
  tests: [test_ranges.py]
  mutations:
    - softmax(-summed - => softmax(summed -
    - belief.outputs + offsets => belief.outputs - offsets
    - values.mean() + change => values.mean()
    - values.std(ddof=1) * fewer => values.var(ddof=1) * fewer
forecast.track_record:
  tests: [test_ranges.py]
  mutations:
    - (0.5, 0.05, 0.95) => (0.5, 0.1, 0.9)
    - count >= FEWEST_FOR_A_RANGE => count > FEWEST_FOR_A_RANGE
    - ranged or count >= FEWEST_FOR_A_RANGE => True
    - each.log_slope**2 => abs(each.log_slope)
    - (offset / (len(found) + 1)) ** 0.5 => offset / (len(found) + 1)
forecast.recalibration:
  tests: [test_recalibration.py]
  mutations:
    - ' + units.square().sum() / 2 => '
    - task.misfit(outputs, y, belief.noise) => task.misfit(outputs, y, 1.0)
    - ' + (1 - slope) * centre) => )'
    - self.slope * belief.outputs + self.offsets => belief.outputs + self.offsets
    - offsets @ offsets - chance => offsets @ offsets
    - float(drift @ own) => float(drift @ drift)
    - own - error(usual) => error(usual) - own
forecast.labelled:
  tests: [test_recalibration.py, test_ranges.py]
  mutations:
    - prior.offset * fewer => prior.offset
    - link.of(whole[name].mean) + error => link.of(whole[name].mean) - error
    - seen and labels >= FEWEST_FOR_A_RANGE => False
diagnostics.distances:
  tests: [test_distances.py, test_results.py, test_survey.py]
  mutations:
    - gaps(seen).sign() * gaps(unseen) => gaps(unseen).abs()
    - gaps(seen).sign() * gaps(unseen) => gaps(seen).abs()
    - .abs().argmax(dim=1) => .argmax(dim=1)
    - (own + own.T).sqrt() => own.sqrt()
    - FALSE_DIFFERENCE / (count * (count - 1) / 2) => FALSE_DIFFERENCE
    - self.values - self.floors**2 / self.values => self.values
    - (-real / scale) => (real / scale)
    - noise / JITTER => 0 * noise
    - '[site, others].min() => [site, others].max()'
diagnostics.shift:
  tests: [test_shift.py]
  mutations:
    - n * np.array(part.variances) => np.array(part.variances)
    - np.array(rows) / sum(rows) => np.ones(len(rows)) / len(rows)
    - scales**2 * self.variances => scales * self.variances
    - (abs(difference) > SMALLEST) => 1
    - abs(gap) > chance * wider => 1
    - np.subtract(own.means, usual.means) => np.subtract(usual.means, own.means)
    - np.sqrt(variances), wider) => wider, wider)
    - ' * (here > there) => '
    - wanted_mean - factors * mean => wanted_mean - mean
    - ' / min(before.shape[1], 2) => '
diagnostics.peer_auc:
  tests: [test_guard.py]
  mutations:
    - (below + upto - 1).T / 2 => below.T / 1
    - (1 + lead) / 2 => (1 - lead) / 2
    - counts**2 / sizes.square().sum(dim=1) => counts
diagnostics.label_conflict:
  tests: [test_guard.py]
  mutations:
    - tail * tests => tail
    - self.errors**2 + spread + doubt => spread + doubt
    - spread = measured + max(0.0, PRIOR_SPREAD**2 - measured) => spread = PRIOR_SPREAD**2 + 0
    - silent and not remote => silent
    - remote and mended < worst - margin => remote
    - partial and self._has_kin(site) => partial
    - if unsettled.any() => if False
diagnostics.warnings:
  tests: [test_results.py]
  mutations:
    - ratio > FAR => ratio < FAR
    - max(means) - means[-1] => max(means) - means[0]
    - lead.sign * own <= lead.sign * trivial => own <= trivial
diagnostics.trained_weights:
  tests: [test_survey.py]
  mutations:
    - kept.get(_MATCHED, 0) + kept.pop => kept.pop
    - return kind, weights / weights.sum(dim=1, keepdim=True) => return kind, weights
engines.flower.roster:
  tests: [test_port.py]
  mutations:
    - member and secrets.compare_digest(*_bytes(member.secret, joining.secret)) => member
    - member.key and member.key != joining.key => False
    - not member.key and any( => False and any(
    - joining.spent < member.spent => False
    - kept.pop(fold(site), None) => pass
    - 'not -CLOCK_TOLERANCE[1] < ahead < CLOCK_TOLERANCE[0] => False'
engines.flower.port:
  tests: [test_port.py]
  mutations:
    - sent.src_node_id != node or => False or
    - size > MOST_JOINING_BYTES => False
    - elif not self._site(request) => elif False
engines.flower.connection:
  tests: [test_port.py]
  mutations:
    - SILENCE + upload => SILENCE
engines.flower.certificate:
  tests: [test_port.py]
  mutations:
    - context.check_hostname = False => context.check_hostname, context.verify_mode = False, 0
clients.deployed_app:
  tests: [test_deployment.py]
  mutations:
    - elif turn != self._turn => elif True
    - turn == self._turn.next() => True
    - files != self._files => not self._files
clients.site_settings:
  tests: [test_deployment.py]
  mutations:
    - self.masks and not scenario.privacy.masks => False
    - self.epsilon and not scenario.privacy.epsilon => False
    - max(scenario.privacy.min_count, self.min_count) => scenario.privacy.min_count
    - key != "path" and _holds_a_path(value) => False
    - if scenario.harm => if False
    - scenario.privacy.epsilon and not self.epsilon => False
    - if what not in self.allow => if False
confinement:
  tests: [test_deployment.py]
  mutations:
    - _listed and plugin not in _listed[0] => False
    - if not _listed => if True
clients.deployed:
  tests: [test_deployment.py]
  mutations:
    - or _parts_a_patient(shown.patients, rows.patients) => or False
training.server_optimiser:
  tests: [test_server_optimiser.py]
  mutations:
    - if not server.round => if True
    - len(part.network.flat.parameters) => len(part.network.flat.values)
    - second.sqrt() + TAU => second + TAU
    - before + step => after[:size]
