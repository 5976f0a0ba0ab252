// Package rawio reads and writes non-blocking sockets without telling Go's
// scheduler that the call might block, which it cannot.
//
// An ordinary call wakes the runtime's monitor thread, which then polls every
// 20 µs and hands the processor to another thread during any slow write. For a
// server that works in short bursts, that is a tenth of its CPU.
package rawio
