package imports_test

// tags are the build tags of the tests in the second tier.
const tags = "autobahn,e2e,kube,pgbouncer,proxies,sdk"

// rule is the packages of this module that one package may import, and the further ones that its tests may.
// In a path, * stands for any one element, and a leading dot makes it relative to the package.
type rule struct{ pkg, imports, testImports string }

// anyTestImports is what the tests of every package may import.
const anyTestImports = "api/* test/testenv"

// rules is in the order of the layers: a package imports only packages that come after it.
var rules = []rule{
	// The test suites, and the rig.
	{pkg: "test/bench", imports: "../rig ../testenv api/backend api/protocol internal/cli internal/load internal/load/pb"},
	{pkg: "test/chaos", testImports: "./check ../proxy ../rig ../sdk internal/clusterkey internal/load internal/mesh sdk/go"},
	{pkg: "test/chaos/check", imports: "api/backend api/protocol"},
	{pkg: "test/compat", testImports: "../rig"},
	{pkg: "test/docs"},
	{pkg: "test/e2e", testImports: "../rig internal/load sdk/go"},
	{pkg: "test/e2e/failingsends", imports: "api/protocol stateserver"},
	{pkg: "test/imports"},
	{pkg: "test/monitoring", testImports: "../rig"},
	{pkg: "test/sdk", imports: "../testenv", testImports: "../proxy ../rig"},
	{pkg: "test/sdk/godriver", imports: "api/protocol sdk/go"},
	{pkg: "test/system", testImports: "../rig"},
	{pkg: "test/rig", imports: `
		../testenv api/backend api/protocol api/state internal/clusterkey internal/load internal/mesh sdk/go`},

	// The programs.
	{pkg: "cmd/holdfast", imports: `
		./internal/bench ./internal/chat ./internal/dev api/protocol gateway internal/admin internal/certificate internal/cli
		internal/clusterkey internal/gcpace internal/load internal/plaintext internal/secretfile
		internal/version stateserver stateserver/devserver`, testImports: "test/rig"},
	{pkg: "cmd/holdfast/internal/bench", imports: "api/protocol internal/load", testImports: "test/rig"},
	{pkg: "cmd/holdfast/internal/chat", imports: "api/protocol internal/certificate internal/plaintext internal/secretfile sdk/go"},
	{pkg: "cmd/holdfast/internal/dev", imports: "../demo gateway internal/clusterkey stateserver/devserver"},
	{pkg: "cmd/holdfast/internal/demo", imports: "api/backend api/backend/backendconnect api/protocol"},
	{pkg: "cmd/holdfast-operator", imports: "controllers internal/cli internal/version"},
	{pkg: "examples/custom-command", imports: "stateserver", testImports: "stateserver/stateservertest"},
	{pkg: "examples/feed", imports: "api/backend api/backend/backendconnect api/protocol", testImports: "test/rig"},
	{pkg: "examples/stock", imports: "api/backend api/backend/backendconnect api/protocol sdk/go"},

	// The gateway wires its packages together.
	{pkg: "gateway", imports: `
		./internal/* ./internal/codec/* ./internal/transport/* api/protocol api/state internal/certificate internal/clusterkey
		internal/envelope internal/mesh`},
	{pkg: "gateway/internal/role", imports: "../clock ../handover ../poll api/state internal/clusterkey"},
	{pkg: "gateway/internal/lease", imports: "../clock ../link api/state"},
	{pkg: "gateway/internal/handover", imports: "../poll api/state internal/clusterkey"},
	{pkg: "gateway/internal/link", imports: "../clock api/state internal/clusterkey internal/mesh"},

	// The parts of a connection. None imports another.
	{pkg: "gateway/internal/transport/*", imports: "../../poll ../../record .. api/state internal/clusterkey"},
	{pkg: "gateway/internal/transport", imports: "../poll api/state", testImports: "./plain"},
	{pkg: "gateway/internal/edge", imports: "../wire api/state"},
	{pkg: "gateway/internal/input", imports: "../clock ../wire api/state"},
	{pkg: "gateway/internal/command", imports: "api/protocol api/state internal/envelope"},
	{pkg: "gateway/internal/session", imports: "../clock api/state"},
	{pkg: "gateway/internal/delivery", imports: "../clock ../codec ../follow ../interest api/protocol api/state internal/envelope"},
	{pkg: "gateway/internal/output", imports: "../clock api/state"},

	// What the parts are built from.
	{pkg: "gateway/internal/codec/*", imports: ".. api/protocol internal/envelope internal/jsonproto internal/plaintext"},
	{pkg: "gateway/internal/codec", imports: "../wire"},
	{pkg: "gateway/internal/interest", imports: "../follow api/protocol api/state"},
	{pkg: "gateway/internal/follow", imports: "api/protocol api/state"},
	{pkg: "gateway/internal/wire"},
	{pkg: "gateway/internal/record"},
	{pkg: "gateway/internal/wheel"},
	{pkg: "gateway/internal/clock"},
	{pkg: "gateway/internal/poll", imports: "internal/rawio"},

	// The StateServer: its wiring, the two ways in, and the business logic.
	{pkg: "stateserver/stateservertest", imports: `
		.. ../internal/auth ../internal/command ../internal/messaging ../internal/offline ../internal/push ../internal/server
		../internal/testbridge api/backend api/protocol api/state internal/clusterkey internal/plaintext internal/secretfile`},
	{pkg: "stateserver", imports: `
		./internal/auth ./internal/command ./internal/redisx ./internal/server ./internal/testbridge api/protocol
		internal/cli internal/clusterkey internal/gcpace internal/plaintext internal/procpace
		internal/secretfile internal/version`, testImports: "internal/mesh internal/probetoken"},
	{pkg: "stateserver/devserver", imports: `
		internal/clusterkey stateserver/internal/auth stateserver/internal/server`},
	{pkg: "stateserver/internal/server", imports: "../* api/state internal/admin internal/clusterkey internal/mesh internal/secretfile"},
	{pkg: "stateserver/internal/testbridge", imports: "../command api/protocol"},
	{pkg: "stateserver/internal/link", imports: "../attempt ../batching ../budget ../command ../push api/protocol api/state internal/mesh"},
	{pkg: "stateserver/internal/api", imports: `
		../archive ../budget ../conversation ../group ../messaging ../push ../session ../stream ../userdata api/backend
		api/backend/backendconnect api/protocol internal/jsonproto internal/plaintext`},
	{pkg: "stateserver/internal/command", imports: `
		../archive ../attempt ../auth ../budget ../conversation ../lease ../messaging ../presence ../push ../redisx ../session ../stream
		api/protocol api/state internal/envelope`, testImports: "../quota ../usage internal/clusterkey"},
	{pkg: "stateserver/internal/storetest", imports: `
		../archive ../archiver ../conversation ../group ../lease ../notice ../redisx ../session ../stream ../userdata api/protocol
		test/testenv`, testImports: "../usage"},
	{pkg: "stateserver/internal/userdata", imports: `
		../archive ../archiver ../conversation ../group ../messaging ../redisx ../session ../stream api/protocol`, testImports: "../storetest"},
	{pkg: "stateserver/internal/messaging", imports: `
		../archiver ../attempt ../auth ../conversation ../group ../hook ../offline ../presence ../push ../quota ../stream api/backend
		api/protocol api/state`},
	{pkg: "stateserver/internal/presence", imports: "../auth ../conversation ../session ../stream api/protocol"},
	{pkg: "stateserver/internal/offline", imports: "../conversation ../group ../hook ../notice ../session ../stream api/protocol"},
	{pkg: "stateserver/internal/push", imports: `
		../session ../stream api/protocol api/state internal/clusterkey internal/mesh`},
	{pkg: "stateserver/internal/quota", imports: "../usage"},
	{pkg: "stateserver/internal/hook", imports: "../auth ../jsonobject api/protocol"},
	{pkg: "stateserver/internal/auth", imports: "../jsonobject api/protocol internal/clusterkey internal/probetoken"},

	// The stored things, and Redis and PostgreSQL below them.
	{pkg: "stateserver/internal/archiver", imports: `
		../archive ../conversation ../group ../lease ../redisx ../session ../stream api/backend api/protocol api/state
		internal/probetoken`, testImports: "../storetest"},
	{pkg: "stateserver/internal/archive", imports: "../redisx ../stream api/protocol"},
	{pkg: "stateserver/internal/conversation", imports: "../attempt ../redisx ../stream api/protocol", testImports: "../messaging ../presence ../storetest"},
	{pkg: "stateserver/internal/group", imports: "../redisx ../stream api/protocol", testImports: "../storetest"},
	{pkg: "stateserver/internal/notice", imports: "../redisx ../stream api/protocol", testImports: "../storetest"},
	{pkg: "stateserver/internal/stream", imports: "../budget ../redisx ../usage api/protocol api/state", testImports: "../storetest"},
	{pkg: "stateserver/internal/session", imports: "../lease ../redisx api/protocol api/state", testImports: "../storetest"},
	{pkg: "stateserver/internal/lease", imports: "../redisx api/state", testImports: "../storetest"},
	{pkg: "stateserver/internal/usage", imports: "../redisx api/protocol", testImports: "../storetest"},
	{pkg: "stateserver/internal/redisx", imports: "../batching internal/rawio internal/redisurl", testImports: "../lease ../notice ../session ../storetest"},

	// What the StateServer is built from.
	{pkg: "stateserver/internal/attempt", imports: "api/state"},
	{pkg: "stateserver/internal/batching"},
	{pkg: "stateserver/internal/budget"},
	{pkg: "stateserver/internal/jsonobject", imports: "internal/plaintext"},

	// The operator.
	{pkg: "controllers", imports: `
		./internal/* api/state api/v1alpha1 internal/certificate internal/clusterkey internal/mesh
		internal/plaintext internal/probetoken internal/redisurl internal/secretfile`, testImports: "test/rig"},
	{pkg: "controllers/internal/objects", imports: "api/v1alpha1 internal/plaintext", testImports: "internal/secretfile"},
	{pkg: "controllers/internal/probe", imports: "api/protocol internal/probetoken", testImports: "internal/clusterkey test/rig"},
	{pkg: "controllers/internal/trial", imports: "api/v1alpha1", testImports: "test/rig"},
	{pkg: "controllers/internal/rebalance", imports: "api/v1alpha1"},
	{pkg: "controllers/internal/keyrotation"},
	{pkg: "controllers/internal/rollout"},

	// The Go client.
	{pkg: "sdk/go", imports: "./internal/gate ./internal/live api/protocol", testImports: "test/proxy test/rig"},
	{pkg: "sdk/go/internal/gate", imports: "api/protocol"},
	{pkg: "sdk/go/internal/live", imports: "api/protocol"},

	// The shared libraries.
	{pkg: "internal/load", imports: "./pb api/protocol"},
	{pkg: "internal/load/pb"},
	{pkg: "internal/envelope", imports: "api/protocol"},
	{pkg: "internal/probetoken", imports: "../clusterkey"},
	{pkg: "internal/mesh", imports: "../clusterkey ../rawio api/state"},
	{pkg: "internal/certificate", imports: "../plaintext ../secretfile"},
	{pkg: "internal/clusterkey", imports: "../plaintext ../secretfile"},
	{pkg: "internal/secretfile", imports: "../plaintext"},
	{pkg: "internal/admin"},
	{pkg: "internal/cli"},
	{pkg: "internal/gcpace"},
	{pkg: "internal/jsonproto"},
	{pkg: "internal/plaintext"},
	{pkg: "internal/procpace"},
	{pkg: "internal/rawio"},
	{pkg: "internal/redisurl"},
	{pkg: "internal/version"},

	// The contracts.
	{pkg: "api/backend/backendconnect", imports: "api/backend"},
	{pkg: "api/backend", imports: "../protocol"},
	{pkg: "api/state", imports: "../protocol"},
	{pkg: "api/protocol"},
	{pkg: "api/v1alpha1"},

	// Test support that imports nothing of the product.
	{pkg: "test/proxy", imports: "../testenv"},
	{pkg: "test/testenv"},
}

// banned is what a package must not link, even indirectly, as parts of import paths. Whatever the gateway links could
// force a gateway rollout when it changes, and whatever the client links ends up in every application.
var banned = map[string][]string{
	"gateway":                     {"redis", "k8s.io", "jwt", "holdfast/stateserver", "holdfast/controllers"},
	"stateserver":                 {"k8s.io", "holdfast/gateway", "holdfast/controllers", "miniredis"},
	"stateserver/stateservertest": {"k8s.io", "holdfast/gateway", "holdfast/test/"},
	"sdk/go":                      {"redis", "k8s.io", "holdfast/internal"},
}
