package main

import (
	"fmt"
	"log"
	"slices"
)

var (
	one      = []Layout{whole}
	fsdp     = []Layout{{0, 2, false}, {1, 2, false}}
	parallel = []Layout{{0, 2, true}, {1, 2, true}}
)

// Two rounds touch both the tensors and their staged copy.
const warmUps = 2

func fanout() {
	const receivers = 7
	model := evenModel(32, 4*mebibyte)
	bytes := model.bytes(whole)
	fmt.Printf("Fan-out of %d MiB in %d tensors, over tcp on links of 400 Mbit/s; x is against the rate to 1 receiver\n", bytes/mebibyte, len(model))
	names := []string{"Muster, 1 receiver", "Muster, 7 receivers", "Gloo, 7 receivers"}
	rigs := []rig{update{shaped, model, one, one, false}.start(), update{shaped, model, one, slices.Repeat(one, receivers), false}.start()}
	if *python != "" {
		rigs = append(rigs, startGloo(shaped, model, receivers))
	}
	all := takeTurns(0, 3, rigs...) // The links are far slower than page faults.
	for i, t := range all {
		if fastest := slices.Min(t.stage); fastest < float64(bytes-burst)/lineRate {
			log.Fatalf("%s took %.3f s, which the links do not allow", names[i], fastest)
		}
		row(names[i], bytes, t.stage, all[0].stage)
	}
	ratio := all[1].stage.over(all[0].stage)
	fmt.Printf("  7 receivers take %.2f times as long as 1 (target: at most 1.2, %s)\n", ratio, verdict(ratio <= 1.2))
}

func single() {
	model := qwen(1)
	bytes := model.bytes(whole)
	fmt.Printf("One receiver of %d MB in %d tensors, over tcp on loopback; x is against Gloo's rate\n", bytes/1e6, len(model.tensors(whole)))
	rigs := []rig{update{loopback, model, one, one, true}.start(), update{loopback, model, one, one, false}.start()}
	if *python != "" {
		rigs = append(rigs, startGloo(loopback, model, 1))
	}
	all := takeTurns(warmUps, 9, rigs...)
	inPlace, staged := all[0], all[1]
	var gloo series
	if *python != "" {
		gloo = all[2].stage
		row("Gloo's broadcast", bytes, gloo, gloo)
	}
	row("In place: Stage", bytes, inPlace.stage, gloo)
	row("In place: Publish and Stage", bytes, inPlace.publish.plus(inPlace.stage), gloo)
	row("Staged: Stage", bytes, staged.stage, gloo)
	row("Staged: Stage and Commit", bytes, staged.stage.plus(staged.commit), gloo)
	row("Staged: Publish, Stage and Commit", bytes, staged.publish.plus(staged.stage).plus(staged.commit), gloo)
	if gloo != nil {
		ratio := gloo.over(inPlace.stage)
		fmt.Printf("  Stage in place gets %.2f of Gloo's rate (target: at least 0.9, %s)\n", ratio, verdict(ratio >= 0.9))
	}
}

func reshard() {
	model := qwen(1)
	bytes := model.bytes(whole)
	fmt.Printf("Resharding of %d MB, in place, over tcp on loopback; x is against the unsharded rate\n", bytes/1e6)
	names := []string{"Unsharded", "FSDP 2 to the same layout", "FSDP 2 to TP 2"}
	all := takeTurns(warmUps, 9,
		update{loopback, model, one, one, true}.start(),
		update{loopback, model, fsdp, fsdp, true}.start(),
		update{loopback, model, fsdp, parallel, true}.start(),
	)
	for i, t := range all {
		row(names[i]+": Stage", bytes, t.stage, all[0].stage)
	}
	for i, t := range all {
		row(names[i]+": with Publish", bytes, t.publish.plus(t.stage), all[0].publish.plus(all[0].stage))
	}
}
