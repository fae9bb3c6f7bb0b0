; The run-time system of native code: threads, polling, failures and memory.
;
; A *call* is one entry from Python. A *job* is one kernel over a range of examples; the code
; outside any pfor is a job of one example. A *worker* is one thread's part in a job. It takes
; the examples a *tile* at a time, and keeps its queues of waiting lanes until it has no more tiles.
;
; There is no pool. The calling thread starts each job alone, holding the GIL. Kernels count their
; work and poll after every few tens of microseconds of it; only then is the GIL released and a
; helper started, which starts more at its own polls. So small calls pay for no threads, and nothing
; outlives a call: there is no state to protect from other callers or to repair after a fork.

; The first eight fields are set or read by `Call` in executable.py.
%Call = type {
  ptr,  ; 0 host: a Python callable that serves `loopwise_send`, and hears of progress at site -1
  i64,  ; 1 the most threads to use
  i64,  ; 2 what Python wants: 1 to handle signals, 2 to hear of progress too, or 0
  i64,  ; 3 the site of the failure: -1 if none, -2 if memory ran out, -3 if it did for a tape
  ptr,  ; 4 room for the words that it sent
  i64,  ; 5 how many more bytes tapes may take (atomic)
  i64,  ; 6 after an interruption: the site of a poll that was still running, or -1 (atomic)
  i64,  ; 7 and the example that was running there
  ptr,  ; 8 the thread state, while the GIL is released
  i64,  ; 9 when Python was last attended to, in nanoseconds
  i64   ; 10 whether a Python exception is pending (atomic)
}
%Job = type {
  ptr,  ; 0 call
  ptr,  ; 1 kernel
  ptr,  ; 2 context
  i64,  ; 3 the number of examples
  i64,  ; 4 lanes
  i64,  ; 5 whether failed examples are only skipped
  i64,  ; 6 the first example that no worker has taken (atomic)
  i64,  ; 7 the limit: examples from here up are abandoned (atomic)
  i64,  ; 8 how many more helpers may start (atomic)
  i64,  ; 9 how many workers are running (atomic)
  ptr,  ; 10 a lock that the last helper releases, or null before the first starts
  i64   ; 11 a spin lock for the failure record
}
; Kernels use some of these fields too: see worker.py. Fields 4 to 6 are the tile.
%Worker = type {
  i64,  ; 0 fuel; kernels keep it here between tiles
  ptr,  ; 1 job
  i64,  ; 2 whether this is the calling thread
  i64,  ; 3 the number of polls in this tile
  i64,  ; 4 the tile's first example that has not started
  i64,  ; 5 its end
  i64,  ; 6 the ceiling: the job's limit, as last seen
  i64,  ; 7 the age: the number of polls since new examples last started
  ptr,  ; 8 the kernel's slots
  i64,  ; 9 for a scout, the number of polls that it has left; otherwise negative
  i64,  ; 10 the number of polls so far
  [16 x i64]  ; 11 the number of lanes in each queue: `MAX_STOPS` of them
}
%Slot = type {
  ptr,  ; 0 memory from the heap, for a buffer or a tape
  i64,  ; 1 its size
  i64   ; 2 how much of that counts against the allowance for tapes
}

@fuel = private constant i64 131072  ; The work from one poll to the next.
@two_integers = private constant [3 x i8] c"LL\00"

declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
declare i32 @PyErr_CheckSignals()
declare ptr @PyObject_CallFunction(ptr, ptr, ...)
declare ptr @PyLong_AsVoidPtr(ptr)
declare void @Py_DecRef(ptr)
declare ptr @PyThread_allocate_lock()
declare i32 @PyThread_acquire_lock_timed(ptr, i64, i32)
declare void @PyThread_release_lock(ptr)
declare void @PyThread_free_lock(ptr)
declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_detach(ptr)
declare i32 @timespec_get(ptr, i32)
declare i32 @posix_memalign(ptr, i64, i64)
declare ptr @calloc(i64, i64)
declare ptr @realloc(ptr, i64)
declare void @free(ptr)
declare i64 @llvm.ctpop.i64(i64)
declare i64 @llvm.smin.i64(i64, i64)
declare i64 @llvm.smax.i64(i64, i64)
declare i64 @llvm.umul.fix.sat.i64(i64, i64, i32)

; ---- Python ----

define void @loopwise_enter(ptr %call, ptr %kernel, ptr %context) {
  call i1 @run_job(ptr %call, ptr %kernel, ptr %context, i64 1, i64 1, i64 1, i1 false)
  call void @take_gil(ptr %call)
  ret void
}

define internal void @take_gil(ptr %call) {
  %slot = getelementptr %Call, ptr %call, i32 0, i32 8
  %state = load ptr, ptr %slot
  %held = icmp eq ptr %state, null
  br i1 %held, label %done, label %take
take:
  call void @PyEval_RestoreThread(ptr %state)
  store ptr null, ptr %slot
  br label %done
done:
  ret void
}

define internal void @release_gil(ptr %call) {
  %slot = getelementptr %Call, ptr %call, i32 0, i32 8
  %state = load ptr, ptr %slot
  %held = icmp eq ptr %state, null
  br i1 %held, label %release, label %done
release:
  %saved = call ptr @PyEval_SaveThread()
  store ptr %saved, ptr %slot
  br label %done
done:
  ret void
}

; A Python exception is pending: abandon every example. ctypes raises it when the call returns.
define internal void @interrupt(ptr %job) {
  %call = load ptr, ptr %job
  %pending = getelementptr %Call, ptr %call, i32 0, i32 10
  store atomic i64 1, ptr %pending monotonic, align 8
  %limit = getelementptr %Job, ptr %job, i32 0, i32 7
  store atomic i64 0, ptr %limit monotonic, align 8
  ret void
}

; On the calling thread: let other Python threads run, and attend to Python every 40 ms.
define internal void @attend(ptr %job) {
  %time = alloca [2 x i64]
  %call = load ptr, ptr %job
  %wants.at = getelementptr %Call, ptr %call, i32 0, i32 2
  %last.at = getelementptr %Call, ptr %call, i32 0, i32 9
  %pending.at = getelementptr %Call, ptr %call, i32 0, i32 10
  %wants = load i64, ptr %wants.at
  %last = load i64, ptr %last.at
  %pending = load i64, ptr %pending.at
  call i32 @timespec_get(ptr %time, i32 1)
  %nanoseconds.at = getelementptr i64, ptr %time, i64 1
  %seconds = load i64, ptr %time
  %nanoseconds = load i64, ptr %nanoseconds.at
  %whole = mul i64 %seconds, 1000000000
  %now = add i64 %whole, %nanoseconds
  %elapsed = sub i64 %now, %last
  %due = icmp ugt i64 %elapsed, 40000000
  %wanted = icmp ne i64 %wants, 0
  %calm = icmp eq i64 %pending, 0
  %listening = and i1 %wanted, %calm
  %check = and i1 %due, %listening
  br i1 %check, label %signals, label %done
signals:
  store i64 %now, ptr %last.at
  call void @take_gil(ptr %call)
  %status = call i32 @PyErr_CheckSignals()
  %raised = icmp ne i32 %status, 0
  br i1 %raised, label %stop, label %quiet
quiet:
  %watched = icmp eq i64 %wants, 2
  br i1 %watched, label %report, label %done
report:
  %count.at = getelementptr %Job, ptr %job, i32 0, i32 3
  %next.at = getelementptr %Job, ptr %job, i32 0, i32 6
  %count = load i64, ptr %count.at
  %next = load atomic i64, ptr %next.at monotonic, align 8
  %taken = call i64 @llvm.smin.i64(i64 %next, i64 %count)
  %half = insertvalue [2 x i64] poison, i64 %taken, 0
  %both = insertvalue [2 x i64] %half, i64 %count, 1
  store [2 x i64] %both, ptr %time
  call ptr @send(ptr %job, i64 -1, ptr %time)
  br label %done
stop:
  call void @interrupt(ptr %job)
  br label %done
done:
  call void @release_gil(ptr %call)
  ret void
}

; Hand words to Python, from the calling thread. Gives its answer, or null if it raised.
define ptr @loopwise_send(ptr %worker, i64 %site, ptr %words) {
  %job.at = getelementptr %Worker, ptr %worker, i32 0, i32 1
  %job = load ptr, ptr %job.at
  %answer = call ptr @send(ptr %job, i64 %site, ptr %words)
  ret ptr %answer
}

define internal ptr @send(ptr %job, i64 %site, ptr %words) {
  %call = load ptr, ptr %job
  %host = load ptr, ptr %call
  call void @take_gil(ptr %call)
  %object = call ptr (ptr, ptr, ...) @PyObject_CallFunction(
      ptr %host, ptr @two_integers, i64 %site, ptr %words)
  %raised = icmp eq ptr %object, null
  br i1 %raised, label %stop, label %answered
stop:
  call void @interrupt(ptr %job)
  ret ptr null
answered:
  %answer = call ptr @PyLong_AsVoidPtr(ptr %object)
  call void @Py_DecRef(ptr %object)
  ret ptr %answer
}

; ---- Jobs ----

; Run a pfor. Gives whether it was cut short.
define i1 @loopwise_launch(ptr %worker, ptr %kernel, ptr %context, i64 %count, i64 %lanes,
                           i1 %parallel, i1 %masked) {
  %job.at = getelementptr %Worker, ptr %worker, i32 0, i32 1
  %job = load ptr, ptr %job.at
  %call = load ptr, ptr %job
  %most.at = getelementptr %Call, ptr %call, i32 0, i32 1
  %most = load i64, ptr %most.at
  %threads = select i1 %parallel, i64 %most, i64 1
  %cut = call i1 @run_job(
      ptr %call, ptr %kernel, ptr %context, i64 %count, i64 %lanes, i64 %threads, i1 %masked)
  ret i1 %cut
}

define internal i1 @run_job(ptr %call, ptr %kernel, ptr %context, i64 %count, i64 %lanes,
                            i64 %threads, i1 %masked) {
  %job = alloca %Job
  %worker = alloca %Worker
  %skips = zext i1 %masked to i64
  %spare = sub i64 %threads, 1
  %j0 = insertvalue %Job zeroinitializer, ptr %call, 0
  %j1 = insertvalue %Job %j0, ptr %kernel, 1
  %j2 = insertvalue %Job %j1, ptr %context, 2
  %j3 = insertvalue %Job %j2, i64 %count, 3
  %j4 = insertvalue %Job %j3, i64 %lanes, 4
  %j5 = insertvalue %Job %j4, i64 %skips, 5
  %j7 = insertvalue %Job %j5, i64 %count, 7
  %j8 = insertvalue %Job %j7, i64 %spare, 8
  %j9 = insertvalue %Job %j8, i64 1, 9
  store %Job %j9, ptr %job
  call void @prepare(ptr %worker, ptr %job, i64 1, i64 0, i64 0)
  call void @work(ptr %worker, ptr %job)
  %running.at = getelementptr %Job, ptr %job, i32 0, i32 9
  %lock.at = getelementptr %Job, ptr %job, i32 0, i32 10
  %lock = load ptr, ptr %lock.at
  %running = atomicrmw sub ptr %running.at, i64 1 acq_rel
  %last = icmp eq i64 %running, 1
  br i1 %last, label %joined, label %wait
wait:
  call void @attend(ptr %job)
  %status = call i32 @PyThread_acquire_lock_timed(ptr %lock, i64 20000, i32 0)
  %acquired = icmp eq i32 %status, 1
  br i1 %acquired, label %joined, label %wait
joined:
  %alone = icmp eq ptr %lock, null
  br i1 %alone, label %done, label %unlock
unlock:
  call void @PyThread_release_lock(ptr %lock)
  call void @PyThread_free_lock(ptr %lock)
  br label %done
done:
  %limit.at = getelementptr %Job, ptr %job, i32 0, i32 7
  %limit = load i64, ptr %limit.at
  %cut = icmp slt i64 %limit, %count
  ret i1 %cut
}

define internal void @prepare(ptr %worker, ptr %job, i64 %is_caller, i64 %begin, i64 %end) {
  %fuel = load i64, ptr @fuel
  %w0 = insertvalue %Worker zeroinitializer, i64 %fuel, 0
  %w1 = insertvalue %Worker %w0, ptr %job, 1
  %w2 = insertvalue %Worker %w1, i64 %is_caller, 2
  %w4 = insertvalue %Worker %w2, i64 %begin, 4
  %w5 = insertvalue %Worker %w4, i64 %end, 5
  %w9 = insertvalue %Worker %w5, i64 -1, 9
  store %Worker %w9, ptr %worker
  call void @open_slots(ptr %worker)
  ret void
}

; Run the worker's own tile, and take more until none is left. A tile doubles while it ends without
; a poll, and otherwise halves, so tiles take about equally long whatever an example costs.
define internal void @work(ptr %worker, ptr %job) {
entry:
  %polls.at = getelementptr %Worker, ptr %worker, i32 0, i32 3
  %begin.at = getelementptr %Worker, ptr %worker, i32 0, i32 4
  %end.at = getelementptr %Worker, ptr %worker, i32 0, i32 5
  %lanes.at = getelementptr %Job, ptr %job, i32 0, i32 4
  %next.at = getelementptr %Job, ptr %job, i32 0, i32 6
  %limit.at = getelementptr %Job, ptr %job, i32 0, i32 7
  %spare.at = getelementptr %Job, ptr %job, i32 0, i32 8
  %lanes = load i64, ptr %lanes.at
  call void @run_tile(ptr %worker, ptr %job)
  br label %take
take:
  %size = phi i64 [%lanes, %entry], [%resized, %run]
  %begin = atomicrmw add ptr %next.at, i64 %size monotonic
  %limit = load atomic i64, ptr %limit.at monotonic, align 8
  %more = icmp slt i64 %begin, %limit
  br i1 %more, label %run, label %done
run:
  %end = add i64 %begin, %size
  store i64 %begin, ptr %begin.at
  store i64 %end, ptr %end.at
  call void @run_tile(ptr %worker, ptr %job)
  %polls = load i64, ptr %polls.at
  %quick = icmp eq i64 %polls, 0
  %double = shl i64 %size, 1
  %half = lshr i64 %size, 1
  %wanted = select i1 %quick, i64 %double, i64 %half
  %capped = call i64 @llvm.smin.i64(i64 %wanted, i64 16384)
  %resized = call i64 @llvm.smax.i64(i64 %capped, i64 %lanes)
  br label %take
done:
  call void @finish(ptr %worker, ptr %job)
  atomicrmw add ptr %spare.at, i64 1 monotonic
  ret void
}

define internal void @run_tile(ptr %worker, ptr %job) {
  %polls.at = getelementptr %Worker, ptr %worker, i32 0, i32 3
  %tile = getelementptr %Worker, ptr %worker, i32 0, i32 4
  %kernel.at = getelementptr %Job, ptr %job, i32 0, i32 1
  %context.at = getelementptr %Job, ptr %job, i32 0, i32 2
  %kernel = load ptr, ptr %kernel.at
  %context = load ptr, ptr %context.at
  store i64 0, ptr %polls.at
  call i64 @lower_ceiling(ptr %worker, ptr %job)
  call i1 %kernel(ptr %worker, ptr %context, ptr %tile)
  ret void
}

; An empty tile drains the queues.
define internal void @finish(ptr %worker, ptr %job) {
  %tile = getelementptr %Worker, ptr %worker, i32 0, i32 4
  store [2 x i64] zeroinitializer, ptr %tile
  call void @run_tile(ptr %worker, ptr %job)
  call void @close_slots(ptr %worker)
  ret void
}

; Cut the tile off at the job's limit, or altogether if this is a scout whose time is up.
define internal i64 @lower_ceiling(ptr %worker, ptr %job) {
  %end.at = getelementptr %Worker, ptr %worker, i32 0, i32 5
  %ceiling.at = getelementptr %Worker, ptr %worker, i32 0, i32 6
  %budget.at = getelementptr %Worker, ptr %worker, i32 0, i32 9
  %limit.at = getelementptr %Job, ptr %job, i32 0, i32 7
  %end = load i64, ptr %end.at
  %budget = load i64, ptr %budget.at
  %limit = load atomic i64, ptr %limit.at monotonic, align 8
  %spent = icmp eq i64 %budget, 0
  %ceiling = select i1 %spent, i64 0, i64 %limit
  %lowered = call i64 @llvm.smin.i64(i64 %end, i64 %ceiling)
  store i64 %lowered, ptr %end.at
  store i64 %ceiling, ptr %ceiling.at
  ret i64 %ceiling
}

define internal ptr @helper(ptr %worker) {
  %job.at = getelementptr %Worker, ptr %worker, i32 0, i32 1
  %job = load ptr, ptr %job.at
  call void @work(ptr %worker, ptr %job)
  call void @free(ptr %worker)
  %running.at = getelementptr %Job, ptr %job, i32 0, i32 9
  %lock.at = getelementptr %Job, ptr %job, i32 0, i32 10
  %lock = load ptr, ptr %lock.at
  %running = atomicrmw sub ptr %running.at, i64 1 acq_rel
  %last = icmp eq i64 %running, 1
  br i1 %last, label %wake, label %done
wake:
  call void @PyThread_release_lock(ptr %lock)
  br label %done
done:
  ret ptr null
}

; Start one more helper if one is allowed, and at least a poll's worth of work seems to be left. If
; only this worker has any, because its tile has turned out slow, the helper takes half of that.
define internal void @recruit(ptr %worker, ptr %job) {
entry:
  %spare.at = getelementptr %Job, ptr %job, i32 0, i32 8
  %spare = load atomic i64, ptr %spare.at monotonic, align 8
  %allowed = icmp sgt i64 %spare, 0
  br i1 %allowed, label %estimate, label %done
estimate:
  %state = load %Worker, ptr %worker
  %count.at = getelementptr %Job, ptr %job, i32 0, i32 3
  %next.at = getelementptr %Job, ptr %job, i32 0, i32 6
  %count = load i64, ptr %count.at
  %next = load atomic i64, ptr %next.at monotonic, align 8
  %polls = extractvalue %Worker %state, 10
  %left = sub i64 %count, %next
  %taken = sub i64 %next, 1
  %each = sdiv i64 %taken, %polls
  %worthwhile = icmp sgt i64 %left, %each
  br i1 %worthwhile, label %join, label %inspect
join:
  call i1 @start_helper(ptr %job, i64 0, i64 0)
  br label %done
inspect:
  %spent = extractvalue %Worker %state, 3
  %begin = extractvalue %Worker %state, 4
  %end = extractvalue %Worker %state, 5
  %slow = icmp uge i64 %spent, 4
  %unstarted = icmp slt i64 %begin, %end
  %divisible = and i1 %slow, %unstarted
  br i1 %divisible, label %divide, label %done
divide:
  %lanes.at = getelementptr %Job, ptr %job, i32 0, i32 4
  %lanes = load i64, ptr %lanes.at
  %sum = add i64 %begin, %end
  %halfway = lshr i64 %sum, 1
  %whole_gangs = sub i64 0, %lanes
  %middle = and i64 %halfway, %whole_gangs
  %started = call i1 @start_helper(ptr %job, i64 %middle, i64 %end)
  %kept = select i1 %started, i64 %middle, i64 %end
  %end.at = getelementptr %Worker, ptr %worker, i32 0, i32 5
  store i64 %kept, ptr %end.at
  br label %done
done:
  ret void
}

define internal i1 @start_helper(ptr %job, i64 %begin, i64 %end) {
entry:
  %thread = alloca ptr
  %spare.at = getelementptr %Job, ptr %job, i32 0, i32 8
  %running.at = getelementptr %Job, ptr %job, i32 0, i32 9
  %lock.at = getelementptr %Job, ptr %job, i32 0, i32 10
  %spare = atomicrmw sub ptr %spare.at, i64 1 monotonic
  %claimed = icmp sgt i64 %spare, 0
  %old = load ptr, ptr %lock.at
  %first = icmp eq ptr %old, null
  br i1 %claimed, label %claimed_one, label %unclaim
claimed_one:
  br i1 %first, label %allocate, label %furnish
allocate:
  %lock = call ptr @PyThread_allocate_lock()
  %none = icmp eq ptr %lock, null
  br i1 %none, label %unclaim, label %close
close:
  call i32 @PyThread_acquire_lock_timed(ptr %lock, i64 0, i32 0)
  store ptr %lock, ptr %lock.at
  br label %furnish
furnish:
  %size = ptrtoint ptr getelementptr (%Worker, ptr null, i64 2) to i64  ; Clear of the next one.
  %worker = call ptr @calloc(i64 1, i64 %size)
  %homeless = icmp eq ptr %worker, null
  br i1 %homeless, label %unclaim, label %start
start:
  call void @prepare(ptr %worker, ptr %job, i64 0, i64 %begin, i64 %end)
  atomicrmw add ptr %running.at, i64 1 acq_rel
  %error = call i32 @pthread_create(ptr %thread, ptr null, ptr @helper, ptr %worker)
  %started = icmp eq i32 %error, 0
  br i1 %started, label %detach, label %undo
detach:
  %handle = load ptr, ptr %thread
  call i32 @pthread_detach(ptr %handle)
  ret i1 true
undo:  ; The claim stands, so that a system without threads to give is not asked again and again.
  atomicrmw sub ptr %running.at, i64 1 acq_rel
  call void @close_slots(ptr %worker)
  call void @free(ptr %worker)
  ret i1 false
unclaim:
  atomicrmw add ptr %spare.at, i64 1 monotonic
  ret i1 false
}

; ---- Polling ----

; `running` is the lowest example in the active lanes. All that they may be holding up are among the
; `count` words at `waiting`. Gives new fuel, or 0 if the active lanes are abandoned.
define i64 @loopwise_poll(ptr %worker, i64 %site, i64 %running, ptr %waiting, i64 %count) {
entry:
  %job.at = getelementptr %Worker, ptr %worker, i32 0, i32 1
  %caller.at = getelementptr %Worker, ptr %worker, i32 0, i32 2
  %tile_polls.at = getelementptr %Worker, ptr %worker, i32 0, i32 3
  %age.at = getelementptr %Worker, ptr %worker, i32 0, i32 7
  %budget.at = getelementptr %Worker, ptr %worker, i32 0, i32 9
  %polls.at = getelementptr %Worker, ptr %worker, i32 0, i32 10
  %job = load ptr, ptr %job.at
  %budget = load i64, ptr %budget.at
  call void @add_to(ptr %tile_polls.at, i64 1)
  call void @add_to(ptr %age.at, i64 1)
  call void @add_to(ptr %polls.at, i64 1)
  %is_scout = icmp sge i64 %budget, 0
  br i1 %is_scout, label %charge, label %share
charge:
  %any_left = icmp ne i64 %budget, 0
  %charged = sext i1 %any_left to i64
  call void @add_to(ptr %budget.at, i64 %charged)
  br label %listen
share:
  call void @recruit(ptr %worker, ptr %job)
  br label %listen
listen:
  %caller = load i64, ptr %caller.at
  %is_caller = icmp ne i64 %caller, 0
  br i1 %is_caller, label %python, label %decide
python:
  call void @attend(ptr %job)
  br label %decide
decide:
  call void @watch(ptr %worker, ptr %job, i64 %running, ptr %waiting, i64 %count)
  %ceiling = call i64 @lower_ceiling(ptr %worker, ptr %job)
  %wanted = icmp slt i64 %running, %ceiling
  br i1 %wanted, label %refuel, label %abandon
refuel:
  %fuel = load i64, ptr @fuel
  ret i64 %fuel
abandon:
  %call = load ptr, ptr %job
  %site.at = getelementptr %Call, ptr %call, i32 0, i32 6
  %pending.at = getelementptr %Call, ptr %call, i32 0, i32 10
  %pending = load atomic i64, ptr %pending.at monotonic, align 8
  %interrupted = icmp ne i64 %pending, 0
  br i1 %interrupted, label %claim, label %done
claim:
  %exchange = cmpxchg ptr %site.at, i64 -1, i64 %site monotonic monotonic
  %first = extractvalue {i64, i1} %exchange, 1
  br i1 %first, label %note, label %done
note:
  %example.at = getelementptr %Call, ptr %call, i32 0, i32 7
  store i64 %running, ptr %example.at
  br label %done
done:
  ret i64 0
}

define internal void @add_to(ptr %at, i64 %amount) {
  %before = load i64, ptr %at
  %after = add i64 %before, %amount
  store i64 %after, ptr %at
  ret void
}

; Examples wait, in their gang or in a queue, for running ones that may never finish. If a lower one
; would have failed further on, the plain loop would not have started those. So each time that its
; age doubles from 4,096, a worker spends about a 64th of it on *scouts*, which each run one of the
; lower examples again by itself. A scout may take an equal part, or a quarter of what is unspent.
define internal void @watch(ptr %worker, ptr %job, i64 %running, ptr %waiting, i64 %count) {
entry:
  %scout = alloca %Worker
  %is_caller.at = getelementptr %Worker, ptr %worker, i32 0, i32 2
  %age.at = getelementptr %Worker, ptr %worker, i32 0, i32 7
  %budget.at = getelementptr %Worker, ptr %scout, i32 0, i32 9
  %is_caller = load i64, ptr %is_caller.at
  %age = load i64, ptr %age.at
  %ones = call i64 @llvm.ctpop.i64(i64 %age)
  %doubled = icmp eq i64 %ones, 1
  %old = icmp uge i64 %age, 4096
  %due = and i1 %doubled, %old
  %share = lshr i64 %age, 6
  br i1 %due, label %next, label %done
next:
  %k = phi i64 [0, %entry], [%following, %consider], [%following, %run]
  %pool = phi i64 [%share, %entry], [%pool, %consider], [%remaining, %run]
  %following = add i64 %k, 1
  %more = icmp ult i64 %k, %count
  br i1 %more, label %consider, label %done
consider:
  %example.at = getelementptr i64, ptr %waiting, i64 %k
  %example = load i64, ptr %example.at
  %lower = icmp ult i64 %example, %running
  br i1 %lower, label %run, label %next
run:
  %end = add i64 %example, 1
  %each = udiv i64 %share, %count
  %extra = lshr i64 %pool, 2
  %most = call i64 @llvm.smax.i64(i64 %each, i64 %extra)
  %budget = add i64 %most, 1
  call void @prepare(ptr %scout, ptr %job, i64 %is_caller, i64 %example, i64 %end)
  store i64 %budget, ptr %budget.at
  call void @run_tile(ptr %scout, ptr %job)
  call void @finish(ptr %scout, ptr %job)
  %unspent = load i64, ptr %budget.at
  %spent = sub i64 %budget, %unspent
  %balance = sub i64 %pool, %spent
  %remaining = call i64 @llvm.smax.i64(i64 %balance, i64 0)
  br label %next
done:
  ret void
}

; ---- Failures ----

; `example` failed at `site`. `words` holds `count` words for it, one in each vector of them.
define void @loopwise_fail(ptr %worker, i64 %site, i64 %example, ptr %words, i64 %count) {
  %job.at = getelementptr %Worker, ptr %worker, i32 0, i32 1
  %job = load ptr, ptr %job.at
  %skips.at = getelementptr %Job, ptr %job, i32 0, i32 5
  %skips = load i64, ptr %skips.at
  %masked = icmp ne i64 %skips, 0
  br i1 %masked, label %done, label %raise
raise:
  call void @record(ptr %job, i64 %site, i64 %example, ptr %words, i64 %count)
  call i64 @lower_ceiling(ptr %worker, ptr %job)
  br label %done
done:
  ret void
}

; Keep a failure if it is the lowest so far, and abandon the examples above it.
define internal void @record(ptr %job, i64 %site, i64 %example, ptr %words, i64 %count) {
entry:
  %call = load ptr, ptr %job
  %lanes.at = getelementptr %Job, ptr %job, i32 0, i32 4
  %limit.at = getelementptr %Job, ptr %job, i32 0, i32 7
  %lock.at = getelementptr %Job, ptr %job, i32 0, i32 11
  %site.at = getelementptr %Call, ptr %call, i32 0, i32 3
  %room.at = getelementptr %Call, ptr %call, i32 0, i32 4
  %lanes = load i64, ptr %lanes.at
  %room = load ptr, ptr %room.at
  br label %lock
lock:
  %owner = atomicrmw xchg ptr %lock.at, i64 1 acquire
  %busy = icmp ne i64 %owner, 0
  br i1 %busy, label %lock, label %compare
compare:
  %limit = atomicrmw min ptr %limit.at, i64 %example monotonic
  %lowest = icmp slt i64 %example, %limit
  br i1 %lowest, label %keep, label %unlock
keep:
  store i64 %site, ptr %site.at
  br label %next
next:
  %k = phi i64 [0, %keep], [%following, %copy]
  %more = icmp slt i64 %k, %count
  br i1 %more, label %copy, label %unlock
copy:
  %offset = mul i64 %k, %lanes
  %from = getelementptr i64, ptr %words, i64 %offset
  %to = getelementptr i64, ptr %room, i64 %k
  %word = load i64, ptr %from
  store i64 %word, ptr %to
  %following = add i64 %k, 1
  br label %next
unlock:
  store atomic i64 0, ptr %lock.at release, align 8
  ret void
}

; ---- Memory ----

define internal i64 @slot_count(ptr %worker) {
  %job.at = getelementptr %Worker, ptr %worker, i32 0, i32 1
  %job = load ptr, ptr %job.at
  %kernel.at = getelementptr %Job, ptr %job, i32 0, i32 1
  %kernel = load ptr, ptr %kernel.at
  %count.at = getelementptr i64, ptr %kernel, i64 -1
  %count = load i64, ptr %count.at, align 1
  ret i64 %count
}

define internal void @open_slots(ptr %worker) {
  %count = call i64 @slot_count(ptr %worker)
  %slots = call ptr @calloc(i64 %count, i64 24)
  %slots.at = getelementptr %Worker, ptr %worker, i32 0, i32 8
  store ptr %slots, ptr %slots.at
  ret void
}

define internal void @close_slots(ptr %worker) {
entry:
  %count = call i64 @slot_count(ptr %worker)
  %allowance = call ptr @allowance(ptr %worker)
  %slots.at = getelementptr %Worker, ptr %worker, i32 0, i32 8
  %slots = load ptr, ptr %slots.at
  br label %next
next:
  %k = phi i64 [0, %entry], [%following, %close]
  %more = icmp slt i64 %k, %count
  br i1 %more, label %close, label %done
close:
  %slot.at = getelementptr %Slot, ptr %slots, i64 %k
  %slot = load %Slot, ptr %slot.at
  %memory = extractvalue %Slot %slot, 0
  %counted = extractvalue %Slot %slot, 2
  call void @free(ptr %memory)
  atomicrmw add ptr %allowance, i64 %counted monotonic
  %following = add i64 %k, 1
  br label %next
done:
  call void @free(ptr %slots)
  ret void
}

define internal ptr @allowance(ptr %worker) {
  %job.at = getelementptr %Worker, ptr %worker, i32 0, i32 1
  %job = load ptr, ptr %job.at
  %call = load ptr, ptr %job
  %allowance = getelementptr %Call, ptr %call, i32 0, i32 5
  ret ptr %allowance
}

; Make room on a full tape. Its size stays a multiple of any vector's. False if there is no room.
define i1 @loopwise_grow(ptr %worker, ptr %slot) {
  %size.at = getelementptr %Slot, ptr %slot, i32 0, i32 1
  %counted.at = getelementptr %Slot, ptr %slot, i32 0, i32 2
  %old = load ptr, ptr %slot
  %size = load i64, ptr %size.at
  %more = call i64 @llvm.smax.i64(i64 %size, i64 4096)
  %larger = add i64 %size, %more
  store i64 %larger, ptr %counted.at
  %allowance = call ptr @allowance(ptr %worker)
  %left = atomicrmw sub ptr %allowance, i64 %more monotonic
  %allowed = icmp sle i64 %more, %left
  br i1 %allowed, label %grow, label %exhausted
grow:
  %new = call ptr @realloc(ptr %old, i64 %larger)
  %refused = icmp eq ptr %new, null
  br i1 %refused, label %exhausted, label %done
done:
  store ptr %new, ptr %slot
  store i64 %larger, ptr %size.at
  ret i1 true
exhausted:
  %job.at = getelementptr %Worker, ptr %worker, i32 0, i32 1
  %job = load ptr, ptr %job.at
  call void @record(ptr %job, i64 -3, i64 -1, ptr null, i64 0)
  ret i1 false
}

; Make `slot` hold `count` items of `each` bytes. Null if there is no room.
define ptr @loopwise_reserve(ptr %worker, ptr %slot, i64 %count, i64 %each) {
  %size.at = getelementptr i64, ptr %slot, i64 1
  %old = load ptr, ptr %slot
  %size = load i64, ptr %size.at
  %items = call i64 @llvm.smax.i64(i64 %count, i64 1)
  %needed = call i64 @llvm.umul.fix.sat.i64(i64 %items, i64 %each, i32 0)
  %fits = icmp ule i64 %needed, %size
  br i1 %fits, label %reuse, label %grow
reuse:
  ret ptr %old
grow:
  call void @free(ptr %old)
  store i64 %needed, ptr %size.at
  %error = call i32 @posix_memalign(ptr %slot, i64 64, i64 %needed)
  %granted = icmp eq i32 %error, 0
  br i1 %granted, label %done, label %exhausted
done:
  %new = load ptr, ptr %slot
  ret ptr %new
exhausted:
  store ptr null, ptr %slot
  %job.at = getelementptr %Worker, ptr %worker, i32 0, i32 1
  %job = load ptr, ptr %job.at
  call void @record(ptr %job, i64 -2, i64 -1, ptr null, i64 0)
  ret ptr null
}
