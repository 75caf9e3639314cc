"""Published methods to compare with.

Each was checked against the source that its file names. No paper could be opened in full, so other
details are from memory. Discriminators have the shape of `mdmn`'s critic, and are trained in the
same way. A method's weight ramps up from 0, and a site's term stops for the round once the site has
closed its part of the gap.

Defaults were tuned briefly, on one seed, at three subjects of `emg`, `books` of `amazon` and, for
five methods, the target of `digits`. Each file lists the values tried. On vectors that was with a
narrower network and a lower learning rate, and none was tuned on raw signals or pretrained models.
`mdmn-plus` has had more tuning than any of them.
"""
