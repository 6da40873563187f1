import java.io.File;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hdfs.*;
import org.apache.hadoop.security.UserGroupInformation;

/**
 * MiniHdfs FOLDER [KEYTAB]: the nameservice `lake` on loopback, with two NameNodes, until the process is ended.
 * FOLDER/conf is its HADOOP_CONF_DIR, and /coded is erasure-coded. Making the file FOLDER/failover swaps the NameNodes.
 * With the keytab of hdfs/localhost@TEST, it asks for Kerberos and encrypts all traffic.
 */
public class MiniHdfs {
  public static void main(String[] args) throws Exception {
    Configuration client = new Configuration(false);
    Configuration conf = new HdfsConfiguration();
    conf.set("dfs.replication", "1");
    conf.set("dfs.permissions.enabled", "false");
    conf.set("dfs.datanode.hostname", "127.0.0.1");
    if (args.length > 1) {
      client.set("hadoop.security.authentication", "kerberos");
      client.set("hadoop.rpc.protection", "privacy");
      client.set("dfs.data.transfer.protection", "privacy");
      for (Map.Entry<String, String> setting : client) conf.set(setting.getKey(), setting.getValue());
      for (String role : new String[] {"namenode", "datanode"}) {
        conf.set("dfs." + role + ".kerberos.principal", "hdfs/localhost@TEST");
        conf.set("dfs." + role + ".keytab.file", args[1]);
      }
      conf.set("dfs.block.access.token.enable", "true");
      conf.set("ignore.secure.ports.for.testing", "true");
      UserGroupInformation.setConfiguration(conf);
    }
    MiniDFSNNTopology topology = new MiniDFSNNTopology().addNameservice(new MiniDFSNNTopology.NSConf("lake")
        .addNN(new MiniDFSNNTopology.NNConf("0")).addNN(new MiniDFSNNTopology.NNConf("1")));
    MiniDFSCluster cluster = new MiniDFSCluster.Builder(conf, new File(args[0], "data"))
        .nnTopology(topology).numDataNodes(args.length > 1 ? 1 : 3).build();
    cluster.waitActive();
    cluster.transitionToActive(1);  // So the one that is asked first is the standby.
    DistributedFileSystem files = cluster.getFileSystem(1);
    org.apache.hadoop.fs.Path coded = new org.apache.hadoop.fs.Path("/coded");
    files.enableErasureCodingPolicy("XOR-2-1-1024k");
    files.mkdirs(coded);
    files.setErasureCodingPolicy(coded, "XOR-2-1-1024k");

    client.set("fs.defaultFS", "hdfs://lake");
    client.set("dfs.nameservices", "lake");
    client.set("dfs.ha.namenodes.lake", "0,1");
    for (int node = 0; node < 2; node++) {
      client.set("dfs.namenode.rpc-address.lake." + node, "127.0.0.1:" + cluster.getNameNodePort(node));
      client.set("dfs.namenode.http-address.lake." + node,
          "127.0.0.1:" + cluster.getNameNode(node).getHttpAddress().getPort());
    }
    Files.createDirectories(Path.of(args[0], "conf"));
    try (OutputStream stream = Files.newOutputStream(Path.of(args[0], "conf", "core-site.xml"))) {
      client.writeXml(stream);
    }
    System.out.println("ready");
    Path order = Path.of(args[0], "failover");
    for (int active = 1; ; Thread.sleep(20)) {
      if (Files.exists(order)) {
        cluster.transitionToStandby(active);
        Thread.sleep(1500);  // As in a real failover, for a while neither is active.
        active = 1 - active;
        cluster.transitionToActive(active);
        Files.delete(order);
      }
    }
  }
}
