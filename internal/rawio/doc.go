// Package rawio reads and writes non-blocking sockets by raw system calls, which bypass Go's scheduler. That is safe
// because the calls cannot block.
//
// An ordinary system call wakes the runtime's monitor thread, which then polls every 20 µs and hands the processor to
// another thread during any slow write. For a server that works in short bursts, that is a tenth of its CPU.
package rawio
