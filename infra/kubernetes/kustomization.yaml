# Deploys envhost in `keys` mode. Write an overlay that refers to the images in your registry.
# docs/guides/operating/kubernetes.md has an example.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: envhost

resources:
  - namespace.yaml
  - network.yaml
  - gateway.yaml
  - worker.yaml
  - cli.yaml
  - journal.yaml
  - queue.yaml
  - postgres.yaml
  - environments/configdebug
  - environments/aegis
  - environments/cloudarena

configMapGenerator:
  - name: settings
    literals:
      - ENVHOST_ACCESS=keys
      - ENVHOST_HOST=0.0.0.0
      - ENVHOST_URL=http://gateway:8000
      - ENVHOST_JOURNAL_URL=redis+cluster://journal:6379
      - ENVHOST_REDIS_URL=redis://queue:6379
      - ENVHOST_DATABASE_URL=postgresql://envhost@postgres/envhost
      - ENVHOST_REPLICAS=configdebug=env-configdebug:7000,aegis=env-aegis:7000,cloudarena=env-cloudarena:7000
  - name: config
    files: [envhost.toml]
  - name: journal-node
    files: [journal-node.sh]

patches:
  - path: confinement.yaml
    target: {kind: Deployment|StatefulSet}
