"""The most frequent k-mers of a FASTQ file. A k-mer and its reverse complement count as one.

mpiexec -n 4 python examples/kmers.py reads.fq 21
"""

import sys

import mrgraph as mr

path, k = sys.argv[1], int(sys.argv[2])
COMPLEMENT = str.maketrans("ACGT", "TGCA")


def kmers(read):
    for bases in read.split("\n")[1].split("N"):
        reverse, length = bases.translate(COMPLEMENT)[::-1], len(bases)
        for at in range(length - k + 1):
            yield min(bases[at : at + k], reverse[length - at - k : length - at])


counts = mr.read_text(path, lines_per_record=4).flat_map(kmers).frequencies()
distinct, top = mr.compute(counts.count(), counts.topk(5, key=lambda pair: (pair[1], pair[0])))

if mr.rank() == 0:
    print(distinct, "distinct")
    for kmer, count in top:
        print(count, kmer)
