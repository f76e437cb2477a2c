"""Threads, interruption and working memory for the solvers.

A call such as `fit` makes one `Team`, and offers it work in two forms:

    team.run(job, context, n_chunks, cycles)     chunks of a compiled loop, without the GIL
    map_tasks(team, function, items, cycles)     independent problems, in Python

Each task gets a team of its own, on which it may do either again. All these teams draw on one pool
of threads: a thread takes a task while there is one, and otherwise helps with the chunks of the
tasks still running. So no caller divides the threads, and none is idle while another has work.

    threads    how many threads to use; holding BLAS to one
    guard      keeps Ctrl-C from leaving that hold half done
    pool       the threads, and how they share chunks
    team       what a solver sees: chunks, Ctrl-C and progress
    tasks      how the threads share tasks
    schedule   `map_tasks`
    lending    a task's team, for the fits inside it
    scratch    working memory

The thread that offers work starts on it at once, and waits only for what another has claimed, so a
fit degrades gently on a busy machine. No thread outlives the call, so forking is safe.
"""
