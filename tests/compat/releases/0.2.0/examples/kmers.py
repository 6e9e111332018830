"""Prints the number of distinct k-mers in a FASTQ file, and the five most frequent ones.

    mpiexec -n 4 python examples/kmers.py reads.fq 21

The second argument is k. A k-mer and its reverse complement count as the same k-mer.
"""

import sys

import mrgraph as mr

path, k = sys.argv[1], int(sys.argv[2])
COMPLEMENT = str.maketrans("ACGT", "TGCA")


def canonical_kmers(read):
    """Yields each k-mer of a read, or its reverse complement if that sorts first."""
    # The sequence is the second line of a record. No k-mer may include an unknown base (N).
    for bases in read.split("\n")[1].split("N"):
        reverse, length = bases.translate(COMPLEMENT)[::-1], len(bases)
        for start in range(length - k + 1):
            yield min(bases[start : start + k], reverse[length - start - k : length - start])


counts = mr.read_text(path, lines_per_record=4).flat_map(canonical_kmers).frequencies()
distinct, top = mr.compute(counts.count(), counts.topk(5, key=lambda pair: (pair[1], pair[0])))

if mr.rank() == 0:
    print(distinct, "distinct")
    for kmer, count in top:
        print(count, kmer)
