CREATE VIEW youden AS
SELECT board, model, true_positive_rate - false_positive_rate AS j,
    true_positive_rate, false_positive_rate, positives, negatives
FROM (
    SELECT c.board,
        m.name AS model,
        avg(v.resolution = 'Yes') FILTER (WHERE k.outcome = 'Yes') AS true_positive_rate,
        avg(v.resolution = 'Yes') FILTER (WHERE k.outcome = 'No') AS false_positive_rate,
        sum(k.outcome = 'Yes') AS positives,
        sum(k.outcome = 'No') AS negatives
    FROM windows w
    JOIN baselines b ON b.window_id = w.id
    JOIN markets k ON k.id = w.market_id
    JOIN cruxes c ON c.window_id = w.id
    JOIN models m ON m.id = c.model_id
    JOIN verdicts v ON v.id = c.verdict_id
    WHERE w.status = 'final' AND b.hours > 0 AND c.status = 'resolved'
        AND c.board != 'categorical' AND k.outcome IN ('Yes', 'No')
    GROUP BY c.board, m.name
)
ORDER BY board, j DESC, model;
