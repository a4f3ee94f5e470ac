"""The programs of the release's page on Python, one after another."""
import numpy
import rondo

comm = rondo.init()
total = numpy.full(4, comm.rank, numpy.float32)
comm.allreduce(total)  # in place
print(total)

gradients = numpy.ones(1 << 20, numpy.float32)
request = comm.iallreduce(gradients, op="average")
...  # leave `gradients` alone meanwhile
request.wait()

evens_or_odds = comm.split(comm.rank % 2)
everyone = numpy.empty((evens_or_odds.size, 4), numpy.float32)
evens_or_odds.allgather(total, everyone)

if comm.rank == 0:
    comm.send(b"hello", to=2)
elif comm.rank == 2:
    message = bytearray(comm.probe().length)
    comm.receive(message)

try:
    comm.allreduce(gradients)
except rondo.PeerFailedError:
    report = comm.recover()  # comm.rank and comm.size are the survivors'
    print("lost", report.lost, "; resume at collective", report.resume)

plan = rondo.Plan("torus:4x4", "allreduce", "64MiB", bandwidth="25Gbit", latency="5us")
plan.verify()
print(plan.algorithm, plan.time / plan.lower_bound, plan.simulate(slowdowns={0: 2}).time)
