"""Runs three analyses through the job queue, which reads their shared input only once.

Usage:
    mpiexec -n 4 python examples/job_queue.py TEXT...
"""

import argparse

import mrgraph as mr


def main():
    parser = argparse.ArgumentParser(description="Prints three facts about a text.")
    parser.add_argument("text", nargs="+", help="files, folders or globs")
    lines = mr.read_text(parser.parse_args().text)
    word_counts = lines.flat_map(str.split).frequencies()
    top_words = word_counts.topk(3, key=lambda pair: pair[::-1])

    queue = mr.JobQueue(weights=(0.5, 0.5))
    job_names = {
        queue.submit(lines.count(), fee=1): "lines",
        queue.submit(lines.map(len).max(), fee=2, deadline=600): "longest line",
        queue.submit(top_words, fee=10, deadline=5): "top words",
    }
    finished_jobs = queue.run()
    if mr.rank() == 0:
        for job in finished_jobs:
            print(f"{job_names[job]}: {job.result()}")
        print("scans in the last run:", mr.last_run().counts["scans"])


if __name__ == "__main__":
    main()
