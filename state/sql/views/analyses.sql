-- Youden's J for each model, over first samples that resolved on markets that ended Yes or No.
-- * true_positive_rate, false_positive_rate, j: How often the crux was Yes where the market ended
--   Yes, how often where it ended No, and the difference.
-- * positives, negatives: How many cruxes are behind each rate.
CREATE VIEW youden AS
SELECT board, model, true_positive_rate - false_positive_rate AS j,
    true_positive_rate, false_positive_rate, positives, negatives
FROM (
    SELECT c.board,
        c.model,
        avg(c.resolution = 'Yes') FILTER (WHERE k.outcome = 'Yes') AS true_positive_rate,
        avg(c.resolution = 'Yes') FILTER (WHERE k.outcome = 'No') AS false_positive_rate,
        sum(k.outcome = 'Yes') AS positives,
        sum(k.outcome = 'No') AS negatives
    FROM ranked_cruxes c
    JOIN markets k ON k.id = c.market_id
    WHERE c.status = 'resolved' AND c.board != 'categorical' AND k.outcome IN ('Yes', 'No')
        AND c.sample = 1
    GROUP BY c.board, c.model
)
ORDER BY board, j DESC, model;
