package worker

import "github.com/muster/muster/internal/pb"

// ClaimRealGPU stands in for a node that has found one.
func (w *Worker) ClaimRealGPU(uuid string) { w.identity.Gpus = []*pb.Gpu{{Uuid: uuid}} }
