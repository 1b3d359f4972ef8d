// A TEST DOUBLE of libnvidia-ml.so.1: healthy GPUs, the same as the double of libcuda has.
#include <nvml.h>
#include <stdatomic.h>

#include "machine.h"

static atomic_int users;
static char cards[MAX_GPUS];

// CARD sets card to the index that a handle stands for.
#define CARD(device) \
	int card = (char *)(device).handle - cards; \
	if (users == 0) return NVML_ERROR_UNINITIALIZED; \
	if (card < 0 || card >= installed_gpus()) return NVML_ERROR_INVALID_ARGUMENT

const char *nvmlErrorString(nvmlReturn_t result) { return result == NVML_ERROR_NOT_SUPPORTED ? "Not Supported" : "an error of the test double"; }

nvmlReturn_t nvmlInit_v2(void) {
	users++;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlShutdown(void) {
	if (users == 0) return NVML_ERROR_UNINITIALIZED;
	users--;
	return NVML_SUCCESS;
}

static const char *driver_version(void) { return getenv("MUSTER_DOUBLE_DRIVER") ?: "575.57.08"; }

nvmlReturn_t nvmlSystemGetDriverVersion(char *version, unsigned size) {
	snprintf(version, size, "%s", driver_version());
	return users ? NVML_SUCCESS : NVML_ERROR_UNINITIALIZED;
}

nvmlReturn_t nvmlSystemGetNVMLVersion(char *version, unsigned size) {
	snprintf(version, size, "12.%s", driver_version());
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlSystemGetCudaDriverVersion(int *version) {
	*version = 12090;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count) {
	*count = installed_gpus();
	return users ? NVML_SUCCESS : NVML_ERROR_UNINITIALIZED;
}

// NVML promises no order, so this one is the reverse of CUDA's.
nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *device) {
	device->handle = (void *)(cards + installed_gpus() - 1 - index);
	CARD(*device);
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *uuid, unsigned size) {
	CARD(device);
	uuid_text(card, uuid, size);
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char *uuid, nvmlDevice_t *device) {
	for (int card = 0; card < installed_gpus(); card++) {
		char own[NVML_DEVICE_UUID_V2_BUFFER_SIZE];
		uuid_text(card, own, sizeof own);
		device->handle = (void *)(cards + card);
		if (!strcmp(own, uuid)) return NVML_SUCCESS;
	}
	return NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *name, unsigned size) {
	CARD(device);
	snprintf(name, size, MODEL);
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCudaComputeCapability(nvmlDevice_t device, int *major, int *minor) {
	CARD(device);
	capability(major, minor);
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *memory) {
	CARD(device);
	*memory = (nvmlMemory_t){.total = GPU_MEMORY, .free = GPU_MEMORY};
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t device, nvmlPciInfo_t *pci) {
	CARD(device);
	*pci = (nvmlPciInfo_t){.bus = bus_of(card)};
	snprintf(pci->busId, sizeof pci->busId, NVML_DEVICE_PCI_BUS_ID_FMT, NVML_DEVICE_PCI_BUS_ID_FMT_ARGS(pci));
	return NVML_SUCCESS;
}

// Muster asks these too, and must do without them. A missing symbol would end the process.
#pragma GCC diagnostic ignored "-Wunused-parameter"
#define LACKS(function, ...) nvmlReturn_t function(__VA_ARGS__) { return NVML_ERROR_NOT_SUPPORTED; }
LACKS(nvmlDeviceGetMigMode, nvmlDevice_t device, unsigned *current, unsigned *pending)
LACKS(nvmlDeviceGetTotalEccErrors, nvmlDevice_t device, nvmlMemoryErrorType_t type, nvmlEccCounterType_t counter, unsigned long long *count)
LACKS(nvmlDeviceGetFieldValues, nvmlDevice_t device, int count, nvmlFieldValue_t *values)
LACKS(nvmlDeviceGetMemoryAffinity, nvmlDevice_t device, unsigned size, unsigned long *nodes, nvmlAffinityScope_t scope)
LACKS(nvmlDeviceGetNvLinkState, nvmlDevice_t device, unsigned link, nvmlEnableState_t *state)
LACKS(nvmlDeviceGetTopologyCommonAncestor, nvmlDevice_t a, nvmlDevice_t b, nvmlGpuTopologyLevel_t *level)
LACKS(nvmlDeviceGetUtilizationRates, nvmlDevice_t device, nvmlUtilization_t *rates)
LACKS(nvmlDeviceGetTemperature, nvmlDevice_t device, nvmlTemperatureSensors_t sensor, unsigned *celsius)
LACKS(nvmlDeviceGetPowerUsage, nvmlDevice_t device, unsigned *milliwatts)
LACKS(nvmlEventSetCreate, nvmlEventSet_t *set)
