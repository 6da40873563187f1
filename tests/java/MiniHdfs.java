import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hdfs.server.datanode.DataNode;
import org.apache.hadoop.hdfs.server.namenode.NameNode;
import org.apache.hadoop.metrics2.lib.DefaultMetricsSystem;

/** MiniHdfs FOLDER HTTP_PORT: a NameNode and a DataNode on loopback, until the process is ended. */
public class MiniHdfs {
  public static void main(String[] args) throws Exception {
    Configuration conf = new Configuration();
    conf.set("hadoop.tmp.dir", args[0]);
    conf.set("fs.defaultFS", "hdfs://127.0.0.1:0");
    conf.set("dfs.namenode.http-address", "127.0.0.1:" + args[1]);
    conf.set("dfs.datanode.hostname", "127.0.0.1");
    for (String server : new String[] {"address", "http.address", "ipc.address"}) {
      conf.set("dfs.datanode." + server, "127.0.0.1:0");
    }
    conf.set("dfs.replication", "1");
    conf.set("dfs.permissions.enabled", "false");
    DefaultMetricsSystem.setMiniClusterMode(true);
    NameNode.format(conf);
    NameNode names = NameNode.createNameNode(new String[0], conf);
    conf.set("fs.defaultFS", "hdfs://127.0.0.1:" + names.getNameNodeAddress().getPort());
    DataNode.createDataNode(new String[0], conf);
    while (names.getNamesystem().getNumLiveDataNodes() == 0) Thread.sleep(100);
    System.out.println("ready");
    names.join();
  }
}
