"""Three analyses of one text through the job queue, which reads the text once for all of them.

mpiexec -n 4 python examples/job_queue.py TEXT...
"""

import argparse

import mrgraph as mr


def main():
    parser = argparse.ArgumentParser(description="Prints three facts about a text.")
    parser.add_argument("text", nargs="+", help="files, folders or globs")
    lines = mr.read_text(parser.parse_args().text)
    words = lines.flat_map(str.split).frequencies()

    queue = mr.JobQueue(weights=(0.5, 0.5))
    jobs = {
        queue.submit(lines.count(), fee=1): "lines",
        queue.submit(lines.map(len).max(), fee=2, deadline=600): "longest line",
        queue.submit(words.topk(3, key=lambda pair: pair[::-1]), fee=10, deadline=5): "top words",
    }
    done = queue.run()
    if mr.rank() == 0:
        for job in done:
            print(f"{jobs[job]}: {job.result()}")
        print("scans in the last run:", mr.last_run().counts["scans"])


if __name__ == "__main__":
    main()
