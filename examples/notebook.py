# %% [markdown]
# # From a board to one scored reply
# Run it where your `cruxd.toml` is, as `python notebook.py [DATABASE]`, or cell by cell.

# %% Open a database, and see who leads.
import sys

from cruxd import api

run = api.open_database(next((arg for arg in sys.argv[1:] if arg.endswith(".db")), "cruxd.db"))
board = run.board()
print(board["headline"])
for row in board["models"]:
    print(row["model"], row["n"], row["voi_kl"])

# %% Take the newest window. Your model gets `instructions` as its system prompt, then `message`.
task = run.tasks()[-1]
print(task.message)

# %% Score its reply. Call your model in place of `input`. The resolver's calls are paid for.
reply = input("Paste the model's reply, on one line: ")
try:
    score = run.score(task, reply)
except api.Undecided as error:
    print("The resolver failed, so there is no score:", error)
else:
    print(score.status, score.resolution, f"{score.kl:.4f} bits")
    for evidence in score.evidence:
        print(evidence.url, evidence.quote)
run.close()
