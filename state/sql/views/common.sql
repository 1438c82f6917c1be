-- The comment above each view is its entry in docs/reference/views.md. It has a sentence or two,
-- then a "* columns: meaning" item for each group of columns, or "* columns" if the names are
-- enough. "See `VIEW` too." borrows that view's items. The columns below mean the same everywhere,
-- and need no item.

-- * market_id, event_id: Polymarket's ids, as text.
-- * window_id, crux_id, call_id, article_id, assessment_id: cruxd's own ids, which join the views.
-- * model, sample: A model's registered name, and which of its cruxes in the window this is.
-- * board: `closed` (the paper's), `open` (outside entrants) or `categorical`.
-- * window_start, end_unix: When the window opened, and when it ends.
-- * window_status: `open`, `settling`, `final` or `void`.
-- * random_kl, oracle_kl: The mean and the best score of a window's candidate hours. On a board
--   they are averaged over that model's windows.
-- * deadline_kl: The score that a crux which never happens would get in that window.

